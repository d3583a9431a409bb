//! A small Hub on the loopback interface. Like the real one, it sends large files from a second origin.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY as SHA1, SHA256, digest};
use serde_json::{Value, json};

use crate::hub::supplement::ORIGINAL;
use crate::hub::transfer::hexadecimal;

const FILES_PER_PAGE: usize = 3;

#[derive(Default)]
pub struct State {
    pub files: BTreeMap<String, Vec<u8>>,
    pub requests: Vec<Request>,
    /// Answers every request with this status.
    pub refusal: Option<u16>,
    pub fault: Option<Fault>,
    /// Listed in place of every large file's hash.
    pub listed_hash: Option<&'static str>,
}

/// What goes wrong with large files.
#[derive(Clone, Copy)]
pub enum Fault {
    /// The connection closes after this many bytes of each answer.
    CutAfter(usize),
    /// The connection goes silent at this offset in the file.
    StallAt(usize),
    IgnoreRange,
    FlipByte,
    ExtraByte,
}

#[derive(Default)]
pub struct Request {
    pub path: String,
    pub start: usize,
    /// Of a range that has one.
    pub last: Option<usize>,
    pub authorization: Option<String>,
}

pub struct Hub {
    pub endpoint: String,
    state: Arc<Mutex<State>>,
}

impl Hub {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [endpoint, storage] = listeners.each_ref().map(|socket| format!("http://{}", socket.local_addr().unwrap()));
        for listener in listeners {
            let (state, storage) = (state.clone(), storage.clone());
            thread::spawn(move || {
                let mut stalled = Vec::new();
                for mut stream in listener.incoming().flatten() {
                    let request = read_request(&stream);
                    let mut state = state.lock().unwrap();
                    let answer = state.answer(&request, &storage);
                    state.requests.push(request);
                    // The client may have seen enough and left.
                    stream.write_all(&answer).ok();
                    if matches!(state.fault, Some(Fault::StallAt(_))) {
                        stalled.push(stream);
                    }
                }
            });
        }
        Self { endpoint, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl State {
    /// Changes whenever a file does.
    pub fn commit(&self) -> String {
        hexadecimal(digest(&SHA1, &BuildHasherDefault::<DefaultHasher>::default().hash_one(&self.files).to_le_bytes()))
    }

    fn answer(&self, request: &Request, storage: &str) -> Vec<u8> {
        // Both names are the one repository.
        let (path, commit) = (&request.path.replace(ORIGINAL, "owner/model"), self.commit());
        if let Some(status) = self.refusal {
            response(status, "", b"")
        } else if path == "/api/models/owner/model/revision/main" {
            response(200, "", json!({ "sha": commit }).to_string().as_bytes())
        } else if let Some(query) = path.strip_prefix(&format!("/api/models/owner/model/tree/{commit}?")) {
            self.page(query.strip_prefix("cursor=").map_or(0, |cursor| cursor.parse().unwrap()), storage)
        } else if let Some(name) = path.strip_prefix(&format!("/owner/model/resolve/{commit}/")) {
            let location = if is_large(name) { format!("{storage}/large/{name}") } else { format!("/small/{name}") };
            response(307, &format!("location: {location}\r\n"), b"")
        } else if let Some(name) = path.strip_prefix("/small/") {
            response(200, "", &self.files[name])
        } else if let Some(name) = path.strip_prefix("/large/") {
            self.large_file(&name.replace("%20", " "), request.start, request.last)
        } else {
            response(404, "", b"")
        }
    }

    fn page(&self, first: usize, storage: &str) -> Vec<u8> {
        let describe = |(name, bytes): (&String, &Vec<u8>)| {
            let size = bytes.len();
            let git = hexadecimal(digest(&SHA1, &[format!("blob {size}\0").as_bytes(), bytes].concat()));
            let hash = self.listed_hash.map_or_else(|| hexadecimal(digest(&SHA256, bytes)), str::to_owned);
            let lfs = is_large(name).then(|| json!({ "oid": hash, "size": size }));
            json!({ "type": "file", "path": name, "oid": git, "size": size, "lfs": lfs })
        };
        let entries: Value = self.files.iter().skip(first).take(FILES_PER_PAGE).map(describe).collect();
        let next = first + FILES_PER_PAGE;
        let link = format!("link: <{storage}/elsewhere?cursor={next}>; rel=\"next\"\r\n");
        response(200, if next < self.files.len() { &link } else { "" }, entries.to_string().as_bytes())
    }

    fn large_file(&self, name: &str, mut start: usize, mut last: Option<usize>) -> Vec<u8> {
        let mut bytes = self.files[name].clone();
        let mut sent = usize::MAX;
        match self.fault {
            Some(Fault::CutAfter(count)) => sent = count,
            Some(Fault::StallAt(offset)) => sent = offset - start,
            Some(Fault::IgnoreRange) => (start, last) = (0, None),
            Some(Fault::FlipByte) => bytes[0] ^= 1,
            Some(Fault::ExtraByte) => bytes.push(0),
            None => {}
        }
        let (size, body) = (bytes.len(), &bytes[start..last.map_or(bytes.len(), |last| last + 1)]);
        let range = format!("content-range: bytes {start}-{}/{size}\r\n", start + body.len() - 1);
        let mut answer = if body.len() == size { response(200, "", body) } else { response(206, &range, body) };
        answer.truncate(answer.len() - body.len().saturating_sub(sent));
        answer
    }
}

pub fn is_large(name: &str) -> bool {
    name.ends_with(".gguf") || name.ends_with(".safetensors")
}

fn read_request(stream: &TcpStream) -> Request {
    let mut request = Request::default();
    for line in BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()) {
        match line.split_once(' ') {
            Some(("GET", rest)) => request.path = rest.trim_end_matches(" HTTP/1.1").to_owned(),
            Some(("range:", range)) => {
                let (start, last) = range.trim_start_matches("bytes=").split_once('-').unwrap();
                (request.start, request.last) = (start.parse().unwrap(), last.parse().ok());
            }
            Some(("authorization:", value)) => request.authorization = Some(value.to_owned()),
            _ => {}
        }
    }
    request
}

fn response(status: u16, headers: &str, body: &[u8]) -> Vec<u8> {
    let head = format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n", body.len());
    [head.as_bytes(), body].concat()
}

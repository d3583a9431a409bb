//! A running `rufous serve`, and a client plain enough to misbehave.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::thread;
use std::time::Duration;

use serde_json::Value;

use crate::sandbox::Sandbox;

pub struct Server {
    pub process: Child,
    pub address: String,
    pub sandbox: Sandbox,
}

impl Server {
    pub fn start(options: &str) -> Self {
        let sandbox = Sandbox::new();
        let (process, address) = serve(&sandbox, options);
        Self { process, address, sandbox }
    }

    /// Sends SIGTERM and returns the exit status.
    pub fn terminate(&mut self) -> Option<i32> {
        signal(&self.process, "TERM");
        self.process.wait().unwrap().code()
    }

    /// Starts again after [`Self::terminate`], with the same caches.
    pub fn restart(&mut self) {
        (self.process, self.address) = serve(&self.sandbox, "");
    }

    /// The engine's totals, once some request has ended and no other is left.
    pub fn once_idle(&self) -> Value {
        loop {
            let totals = self.send("GET /status", "", "").json()["engine"].take();
            if totals["requests"] != 0 && totals["running"] == 0 && totals["waiting"] == 0 {
                return totals;
            }
            thread::sleep(Duration::from_millis(10));
        }
    }

    /// Sends a request and leaves the response unread. HTTP/1.0 has no chunks to decode.
    pub fn open(&self, request: &str, headers: &str, body: &str) -> TcpStream {
        let host = if headers.contains("Host:") { String::new() } else { format!("Host: {}\r\n", self.address) };
        let mut socket = TcpStream::connect(&self.address).unwrap();
        let message = format!("{request} HTTP/1.0\r\n{host}{headers}Content-Length: {}\r\n\r\n{body}", body.len());
        socket.write_all(message.as_bytes()).unwrap();
        socket
    }

    pub fn send(&self, request: &str, headers: &str, body: &str) -> Response {
        Response::read(self.open(request, headers, body))
    }

    pub fn post(&self, path: &str, body: &Value) -> Response {
        self.send(&format!("POST {path}"), "", &body.to_string())
    }

    pub fn begin(&self, body: &Value) -> TcpStream {
        self.open("POST /v1/completions", "", &body.to_string())
    }

    pub fn complete(&self, body: Value) -> Response {
        Response::read(self.begin(&body))
    }
}

fn serve(sandbox: &Sandbox, options: &str) -> (Child, String) {
    let mut process = sandbox.command(&format!("serve --port 0 --json {options}")).spawn().unwrap();
    let Some(Ok(line)) = BufReader::new(process.stdout.take().unwrap()).lines().next() else {
        panic!("the server did not start: {:?}", process.wait_with_output());
    };
    (process, serde_json::from_str::<Value>(&line).unwrap()["url"].as_str().unwrap().replace("http://", ""))
}

pub fn signal(process: &Child, name: &str) {
    Command::new("sh").arg("-c").arg(format!("kill -{name} {}", process.id())).status().unwrap();
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Response {
    pub fn read(mut socket: TcpStream) -> Self {
        let mut text = String::new();
        socket.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Self { status: head.split(' ').nth(1).unwrap().parse().unwrap(), head: head.into(), body: body.into() }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{self:?}");
        serde_json::from_str(&self.body).unwrap()
    }

    /// The JSON in a stream.
    #[track_caller]
    pub fn frames(&self) -> Vec<Value> {
        assert_eq!(self.status, 200, "{self:?}");
        let data = self.body.lines().filter_map(|line| line.strip_prefix("data: "));
        data.filter(|data| *data != "[DONE]").map(|frame| serde_json::from_str(frame).unwrap()).collect()
    }

    /// The chunks of a completion that ended properly.
    #[track_caller]
    pub fn chunks(&self) -> Vec<Value> {
        assert!(self.body.ends_with("data: [DONE]\n\n"), "{self:?}");
        self.frames()
    }

    #[track_caller]
    pub fn error(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{self:?}");
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    pub fn assert_error(&self, status: u16, word: &str) {
        assert!(self.error(status)["error"]["message"].is_string() && self.body.contains(word), "{self:?}");
    }
}

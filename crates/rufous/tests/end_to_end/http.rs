//! A running `rufous serve`, and a client plain enough to misbehave.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Child;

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
        let mut process = sandbox.command(&format!("serve --port 0 --json {options}")).spawn().unwrap();
        let Some(Ok(line)) = BufReader::new(process.stdout.take().unwrap()).lines().next() else {
            panic!("the server did not start: {:?}", process.wait_with_output());
        };
        let address = serde_json::from_str::<Value>(&line).unwrap()["url"].as_str().unwrap().replace("http://", "");
        Self { process, address, sandbox }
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

    pub fn begin(&self, body: &Value) -> TcpStream {
        self.open("POST /v1/completions", "", &body.to_string())
    }

    pub fn complete(&self, body: Value) -> Response {
        Response::read(self.begin(&body))
    }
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

    /// The chunks of a stream that ended properly.
    #[track_caller]
    pub fn chunks(&self) -> Vec<Value> {
        let mut data: Vec<&str> = self.body.lines().filter_map(|line| line.strip_prefix("data: ")).collect();
        assert_eq!(data.pop(), Some("[DONE]"), "{self:?}");
        data.into_iter().map(|chunk| serde_json::from_str(chunk).unwrap()).collect()
    }

    #[track_caller]
    pub fn assert_error(&self, status: u16, word: &str) {
        let body: Value = serde_json::from_str(&self.body).unwrap();
        assert!(self.status == status && body["error"]["message"].is_string() && self.body.contains(word), "{self:?}");
    }
}

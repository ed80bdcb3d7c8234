//! A minimal HTTP/1.1 client that can pause in the middle of a request.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    time::Duration,
};

/// Longer than any fault, so it only ends a request that would otherwise hang.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Connection(BufReader<TcpStream>);

pub struct Response {
    pub status: u16,
    pub is_replay: bool,
    pub body: Vec<u8>,
}

impl Connection {
    pub fn open(address: &str) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(RESPONSE_TIMEOUT))?;
        Ok(Self(BufReader::new(stream)))
    }

    /// Ignores write errors, which `receive` reports as a missing response.
    pub fn send(&mut self, bytes: &[u8]) {
        drop(self.0.get_mut().write_all(bytes));
    }

    pub fn receive(&mut self) -> Option<Response> {
        let mut line = String::new();
        self.0.read_line(&mut line).ok()?;
        let status = line.get(9..12)?.parse().ok()?;
        let mut length = 0;
        let mut is_replay = false;
        while line != "\r\n" {
            line.clear();
            self.0.read_line(&mut line).ok().filter(|byte_count| *byte_count > 0)?;
            match line.trim_end().split_once(": ") {
                Some(("content-length", value)) => length = value.parse().ok()?,
                Some(("idempotent-replayed", _)) => is_replay = true,
                _ => {}
            }
        }
        let mut body = vec![0; length];
        self.0.read_exact(&mut body).ok()?;
        Some(Response { status, is_replay, body })
    }
}

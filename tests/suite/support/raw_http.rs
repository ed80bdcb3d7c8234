//! A raw TCP connection, for sending partial, pipelined or malformed HTTP requests.

use std::{
    io::{BufRead, BufReader, ErrorKind, Read, Write},
    net::{Shutdown, TcpStream},
    time::Duration,
};

use reqwest::header::{HeaderMap, HeaderName};

use super::{Client, Response, Server};

pub struct RawHttpConnection(BufReader<TcpStream>);

impl RawHttpConnection {
    pub fn open(server: &Server) -> Self {
        let stream = TcpStream::connect(server.address()).unwrap();
        // Longer than every server timeout, so it only ends a test that would otherwise hang.
        stream.set_read_timeout(Some(Duration::from_secs(80))).unwrap();
        Self(BufReader::new(stream))
    }

    #[track_caller]
    pub fn send(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
        self
    }

    /// Sends a request line for `method_and_path`, such as `GET /healthz`, and the headers.
    #[track_caller]
    pub fn send_head(self, method_and_path: &str, client: &Client, headers: &[&str]) -> Self {
        let headers: String = headers.iter().map(|line| [line, "\r\n"].concat()).collect();
        let key = &client.key;
        self.send(format!(
            "{method_and_path} HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {key}\r\n{headers}\r\n"
        ))
    }

    /// Shuts down the write half of the connection.
    pub fn finish_sending(self) -> Self {
        self.0.get_ref().shutdown(Shutdown::Write).unwrap();
        self
    }

    /// Reads the status and headers of a response, and leaves its body unread.
    #[track_caller]
    pub fn read_head(&mut self) -> (u16, HeaderMap) {
        let mut lines = self.0.by_ref().lines().map(Result::unwrap);
        let status_line = lines.next().expect("a status line");
        let status = status_line["HTTP/1.1 ".len()..][..3].parse().unwrap();
        let parse_header = |line: String| {
            let (name, value) = line.split_once(": ").unwrap();
            (name.parse::<HeaderName>().unwrap(), value.parse().unwrap())
        };
        (status, lines.take_while(|line| !line.is_empty()).map(parse_header).collect())
    }

    #[track_caller]
    pub fn read_response(&mut self) -> Response {
        let (status, headers) = self.read_head();
        let content_length = headers["content-length"].to_str().unwrap().parse().unwrap();
        let mut bytes = vec![0; content_length];
        self.0.read_exact(&mut bytes).unwrap();
        Response {
            status,
            headers,
            json: serde_json::from_slice(&bytes).unwrap_or_default(),
            bytes,
        }
    }

    /// Reads up to `byte_count` body bytes, and returns how many arrived before the connection
    /// closed.
    pub fn read_body(&mut self, byte_count: u64) -> u64 {
        let mut body = Vec::new();
        drop(self.0.by_ref().take(byte_count).read_to_end(&mut body));
        body.len() as u64
    }

    /// Asserts that the server closes the connection without sending more data.
    #[track_caller]
    pub fn expect_closed(&mut self) {
        assert_eq!(self.0.read(&mut [0]).unwrap(), 0);
    }

    /// Like [`Self::expect_closed`], but also accepts the reset that unread request data causes.
    #[track_caller]
    pub fn expect_closed_or_reset(&mut self) {
        let result = self.0.read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(result, Ok(0) | Err(ErrorKind::ConnectionReset)), "{result:?}");
    }
}

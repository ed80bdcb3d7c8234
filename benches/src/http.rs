//! A minimal HTTP/1.1 client. A general-purpose one would take CPU time from the measured system.

use std::io::Write;

use anyhow::{Context, ensure};
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

/// The length of the response body's prefix that an error message includes.
const ERROR_BODY_BYTES_MAX: usize = 500;

pub type Headers<'a> = &'a [(&'a str, &'a str)];

pub struct Connection {
    port: u16,
    stream: TcpStream,
    authorization: String,
    buffer: Vec<u8>,
    /// The body of the next request. Sending clears it.
    pub request_body: Vec<u8>,
    /// The body of the last response.
    pub response_body: Vec<u8>,
    /// Whether the last response had `Connection: close`.
    pub is_closing: bool,
    /// The last `Set-Cookie` value, without its attributes.
    pub cookie: Option<String>,
}

struct ResponseHead {
    status: u16,
    /// `None` if the body is chunked.
    content_length: Option<usize>,
}

pub async fn connect_loopback(port: u16) -> anyhow::Result<TcpStream> {
    let stream = TcpStream::connect(("127.0.0.1", port)).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

pub fn generate_idempotency_key() -> String {
    format!("{:032x}", fastrand::u128(..))
}

pub fn get_string(value: &Value) -> anyhow::Result<String> {
    value.as_str().map(str::to_owned).with_context(|| format!("expected a string, got {value}"))
}

impl Connection {
    pub async fn open(port: u16, api_key: &str) -> anyhow::Result<Self> {
        Ok(Self {
            port,
            stream: connect_loopback(port).await?,
            authorization: format!("Bearer {api_key}"),
            buffer: Vec::new(),
            request_body: Vec::new(),
            response_body: Vec::new(),
            is_closing: false,
            cookie: None,
        })
    }

    /// Authenticates subsequent requests with `api_key`.
    pub fn set_api_key(&mut self, api_key: &str) {
        self.authorization = format!("Bearer {api_key}");
    }

    pub async fn reconnect(&mut self) -> anyhow::Result<()> {
        self.stream = connect_loopback(self.port).await?;
        Ok(())
    }

    /// Sends `self.request_body`, and returns the response body. `Content-Type` defaults to JSON.
    /// Fails unless the response has `expected_status`.
    pub async fn send(
        &mut self,
        method: &str,
        path: &str,
        headers: Headers<'_>,
        expected_status: u16,
    ) -> anyhow::Result<&[u8]> {
        let status = self.send_unchecked(method, path, headers).await?;
        let prefix_length = self.response_body.len().min(ERROR_BODY_BYTES_MAX);
        ensure!(
            status == expected_status,
            "{method} {path} returned {status}, expected {expected_status}: {}",
            String::from_utf8_lossy(&self.response_body[..prefix_length])
        );
        Ok(&self.response_body)
    }

    /// Like [`Self::send`], but appends `body` to the request, and parses the response as JSON.
    pub async fn send_json(
        &mut self,
        method: &str,
        path: &str,
        headers: Headers<'_>,
        body: &str,
        expected_status: u16,
    ) -> anyhow::Result<Value> {
        self.request_body.extend_from_slice(body.as_bytes());
        let response_body = self.send(method, path, headers, expected_status).await?;
        serde_json::from_slice(response_body)
            .with_context(|| format!("{method} {path} returned invalid JSON"))
    }

    /// Like [`Self::send`], but accepts any response status, and returns it.
    pub async fn send_unchecked(
        &mut self,
        method: &str,
        path: &str,
        headers: Headers<'_>,
    ) -> anyhow::Result<u16> {
        let request = &mut self.buffer;
        request.clear();
        write!(request, "{method} {path} HTTP/1.1\r\nHost: localhost\r\n")?;
        write!(request, "Content-Length: {}\r\n", self.request_body.len())?;
        for (name, value) in headers {
            write_header(request, name, value);
        }
        if !headers.iter().any(|(name, _)| *name == "Content-Type") {
            write_header(request, "Content-Type", "application/json");
        }
        write_header(request, "Authorization", &self.authorization);
        request.extend_from_slice(b"\r\n");
        request.append(&mut self.request_body);
        self.stream.write_all(request).await?;
        self.read_response().await
    }

    async fn read_response(&mut self) -> anyhow::Result<u16> {
        self.buffer.clear();
        self.response_body.clear();
        let head = self.read_response_head().await?;
        match head.content_length {
            Some(content_length) => {
                self.fill_buffer(content_length).await?;
                self.response_body.extend_from_slice(&self.buffer);
            }
            None => self.read_chunked_body().await?,
        }
        Ok(head.status)
    }

    /// Reads the status line and the headers, and removes them from `self.buffer`.
    async fn read_response_head(&mut self) -> anyhow::Result<ResponseHead> {
        loop {
            self.fill_buffer(self.buffer.len() + 1).await?;
            let mut headers = [httparse::EMPTY_HEADER; 32];
            let mut response = httparse::Response::new(&mut headers);
            let httparse::Status::Complete(head_length) = response.parse(&self.buffer)? else {
                continue;
            };
            let get_header = |name: &str| {
                let mut headers = response.headers.iter();
                let header = headers.find(|header| header.name.eq_ignore_ascii_case(name))?;
                str::from_utf8(header.value).ok()
            };
            if let Some(cookie) = get_header("set-cookie") {
                self.cookie = cookie.split(';').next().map(str::to_owned);
            }
            self.is_closing = get_header("connection") == Some("close");
            let content_length = match get_header("transfer-encoding") {
                Some(_) => None,
                None => Some(get_header("content-length").unwrap_or("0").parse()?),
            };
            let status = response.code.context("the response has no status code")?;
            self.buffer.drain(..head_length);
            return Ok(ResponseHead { status, content_length });
        }
    }

    async fn read_chunked_body(&mut self) -> anyhow::Result<()> {
        loop {
            let chunk_header =
                httparse::parse_chunk_size(&self.buffer).ok().context("invalid chunk size")?;
            let httparse::Status::Complete((data_start, chunk_size)) = chunk_header else {
                self.fill_buffer(self.buffer.len() + 1).await?;
                continue;
            };
            let data_end = data_start + usize::try_from(chunk_size)?;
            let chunk_end = data_end + b"\r\n".len();
            self.fill_buffer(chunk_end).await?;
            self.response_body.extend_from_slice(&self.buffer[data_start..data_end]);
            self.buffer.drain(..chunk_end);
            if chunk_size == 0 {
                return Ok(());
            }
        }
    }

    async fn fill_buffer(&mut self, min_length: usize) -> anyhow::Result<()> {
        while self.buffer.len() < min_length {
            self.buffer.reserve(8192);
            let byte_count = self.stream.read_buf(&mut self.buffer).await?;
            ensure!(byte_count > 0, "the server closed the connection");
        }
        Ok(())
    }
}

fn write_header(request: &mut Vec<u8>, name: &str, value: &str) {
    for part in [name, ": ", value, "\r\n"] {
        request.extend_from_slice(part.as_bytes());
    }
}

//! A mock HTTP server on loopback that records requests and sends scripted responses.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use serde_json::Value;

use crate::support::wait_until;

#[derive(Clone, Copy)]
pub enum MockResponse {
    Status(u16),
    /// Responds with 429 and this `Retry-After`.
    RetryAfter(&'static str),
    /// Responds with 200 after this delay.
    Delay(Duration),
    /// Keeps the connection open without responding.
    Hang,
    Disconnect,
}

#[derive(Clone, Debug)]
pub struct ReceivedRequest {
    /// Header names are lowercase.
    pub headers: HashMap<String, String>,
    pub body: String,
}

#[derive(Default)]
struct State {
    /// One per request, in order. The last one repeats.
    responses: Vec<MockResponse>,
    received: Vec<ReceivedRequest>,
}

pub struct Receiver {
    pub address: String,
    state: Arc<Mutex<State>>,
}

impl Receiver {
    pub fn start(responses: &[MockResponse]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let receiver = Self { address, state: Arc::default() };
        receiver.set_responses(responses);
        let state = receiver.state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                thread::spawn(move || handle_connection(&stream, &state));
            }
        });
        receiver
    }

    pub fn set_responses(&self, responses: &[MockResponse]) {
        self.state.lock().unwrap().responses = responses.to_vec();
    }

    pub fn list_requests(&self) -> Vec<ReceivedRequest> {
        self.state.lock().unwrap().received.clone()
    }

    #[track_caller]
    pub fn wait_for_requests(&self, count: usize) -> Vec<ReceivedRequest> {
        wait_until("the requests arrive", || {
            Some(self.list_requests()).filter(|requests| requests.len() >= count)
        })
    }

    /// Returns the `[[webhooks]]` settings entry for this receiver.
    pub fn format_settings(&self, name: &str) -> String {
        let url = format!("http://{}/orders", self.address);
        format!("[[webhooks]]\nname = '{name}'\nurl = '{url}'\nsecret_file = 'erp.secret'\n")
    }
}

impl ReceivedRequest {
    pub fn id(&self) -> &str {
        &self.headers["webhook-id"]
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

fn handle_connection(mut stream: &TcpStream, state: &Mutex<State>) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let parse_header = |line: String| {
        line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
    };
    let headers: HashMap<_, _> = lines.filter_map(parse_header).collect();
    // Ignore a request truncated by a killed sender, but record the bodiless GET of a redirect.
    let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
    headers.get("host")?;
    let mut body = vec![0; length];
    reader.read_exact(&mut body).ok()?;

    let mut state = state.lock().unwrap();
    state.received.push(ReceivedRequest { headers, body: String::from_utf8(body).unwrap() });
    let response =
        if state.responses.len() > 1 { state.responses.remove(0) } else { state.responses[0] };
    drop(state);
    let mut respond = |status: u16, header: &str| {
        let common_headers = "Content-Length: 0\r\nConnection: close\r\n\r\n";
        stream
            .write_all(
                format!("HTTP/1.1 {status} Status\r\n{header}\r\n{common_headers}").as_bytes(),
            )
            .ok()
    };
    match response {
        MockResponse::Status(status) => respond(status, "Location: /moved"),
        MockResponse::RetryAfter(value) => respond(429, &format!("Retry-After: {value}")),
        MockResponse::Delay(delay) => {
            thread::sleep(delay);
            respond(200, "Server: test")
        }
        MockResponse::Hang => reader.read(&mut [0]).map(drop).ok(),
        MockResponse::Disconnect => None,
    }
}

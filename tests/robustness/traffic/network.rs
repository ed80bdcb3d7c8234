//! Sends one client's operations with network faults: delays, duplicates and lost responses.
//! Records each attempt.

use std::{collections::VecDeque, sync::Arc, thread, time::Duration};

use rand::{RngExt, rngs::StdRng};
use serde::Deserialize;

use super::{
    Traffic,
    http::{Connection, Response},
};
use crate::history::{
    Action, DeliveryMode, ObservedState, Outcome, Request, now, parse_whole_total,
};

/// A delayed request is completed after this many more of its client's operations.
const DELAY_OPERATIONS: usize = 20;
const RETRY_DELAY: Duration = Duration::from_millis(50);

pub struct Operation {
    pub number: i64,
    pub draft: Arc<str>,
    pub action: Action,
    /// The method and the path.
    pub target: String,
    /// Header lines, each terminated by CRLF.
    pub headers: String,
    pub body: String,
}

/// The fields of any response body that the test uses.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ResponseBody {
    pub id: String,
    pub status: serde_json::Value,
    pub authority: String,
    pub epoch: String,
    pub etag: String,
    pub revision: i64,
    pub high_water_generation: i64,
    pub token: String,
    pub draft: Option<Box<ResponseBody>>,
    total: Option<String>,
    code: String,
    may_have_taken_effect: bool,
}

/// A request whose last byte has not been sent.
struct Attempt {
    request: Request,
    connection: Connection,
    last_byte: u8,
}

pub struct Network<'a> {
    traffic: &'a Traffic,
    rng: StdRng,
    instance_index: usize,
    idle_connection: Option<Connection>,
    /// Each attempt, with the length of `requests` at which to complete it.
    delayed: VecDeque<(usize, Attempt)>,
    requests: Vec<Request>,
}

impl<'a> Network<'a> {
    pub fn new(traffic: &'a Traffic, rng: StdRng) -> Self {
        Self {
            traffic,
            rng,
            instance_index: 0,
            idle_connection: None,
            delayed: VecDeque::new(),
            requests: Vec::new(),
        }
    }

    /// Returns the attempt that got a response, if any, with the response body.
    pub fn send_operation(&mut self, operation: &Operation) -> Option<(Request, ResponseBody)> {
        while let Some((_, delayed_attempt)) =
            self.delayed.pop_front_if(|(due_index, _)| *due_index <= self.requests.len())
        {
            self.send_last_byte(delayed_attempt);
        }
        let mut result = match self.rng.random_range(0..100) {
            0..2 if matches!(operation.action, Action::Fenced { .. }) => {
                let attempt = self.send_all_but_last_byte(operation, DeliveryMode::Delayed)?;
                self.delayed.push_back((self.requests.len() + DELAY_OPERATIONS, attempt));
                return None;
            }
            2..4 => {
                let duplicates = [(); 2].map(|()| self.send(operation, DeliveryMode::Duplicated));
                duplicates
                    .into_iter()
                    .flatten()
                    .map(|duplicate| self.receive(duplicate))
                    .reduce(Option::or)?
            }
            4 => {
                let lost = self.send(operation, DeliveryMode::ResponseLost)?;
                self.record_attempt(lost.request, None)
            }
            _ => {
                self.send(operation, DeliveryMode::Normal).and_then(|attempt| self.receive(attempt))
            }
        };
        if result.is_none() {
            result = self
                .send(operation, DeliveryMode::Normal)
                .and_then(|attempt| self.receive(attempt));
        }
        result
    }

    pub fn finish(mut self) -> Vec<Request> {
        while let Some((_, delayed_attempt)) = self.delayed.pop_front() {
            self.send_last_byte(delayed_attempt);
        }
        self.requests
    }

    fn send_all_but_last_byte(
        &mut self,
        operation: &Operation,
        delivery: DeliveryMode,
    ) -> Option<Attempt> {
        let (mut attempt, bytes) = self.prepare_attempt(operation, delivery)?;
        attempt.connection.send(&bytes[..bytes.len() - 1]);
        Some(attempt)
    }

    fn send_last_byte(&mut self, mut attempt: Attempt) {
        attempt.request.sent_at = now();
        attempt.connection.send(&[attempt.last_byte]);
        self.receive(attempt);
    }

    fn send(&mut self, operation: &Operation, delivery: DeliveryMode) -> Option<Attempt> {
        let (mut attempt, bytes) = self.prepare_attempt(operation, delivery)?;
        attempt.connection.send(&bytes);
        Some(attempt)
    }

    /// Returns `None` if the instance is down. New connections use the instances in round-robin
    /// order.
    fn prepare_attempt(
        &mut self,
        operation: &Operation,
        delivery: DeliveryMode,
    ) -> Option<(Attempt, Vec<u8>)> {
        let connection = self.idle_connection.take().or_else(|| {
            self.instance_index = (self.instance_index + 1) % self.traffic.addresses.len();
            let opened = Connection::open(&self.traffic.addresses[self.instance_index]);
            opened.inspect_err(|_| thread::sleep(RETRY_DELAY)).ok()
        })?;
        let Operation { number, draft, action, target, headers, body } = operation;
        let request_id = self.traffic.next_number();
        let length = body.len();
        let bytes = format!(
            "{target} HTTP/1.1\r\nHost: 127.0.0.1\r\nX-Request-Id: {request_id}\r\n\
             Idempotency-Key: {number}\r\n{headers}Content-Length: {length}\r\n\r\n{body}"
        )
        .into_bytes();
        let draft = draft.clone();
        let action = action.clone();
        let outcome = Outcome::Unknown;
        let request = Request {
            operation: *number,
            request_id,
            draft,
            action,
            delivery,
            sent_at: now(),
            ended_at: 0,
            outcome,
        };
        Some((Attempt { request, connection, last_byte: *bytes.last()? }, bytes))
    }

    fn receive(
        &mut self,
        Attempt { request, mut connection, .. }: Attempt,
    ) -> Option<(Request, ResponseBody)> {
        let response = connection.receive();
        match &response {
            Some(Response { status: ..503, .. }) => self.idle_connection = Some(connection),
            _ => thread::sleep(RETRY_DELAY),
        }
        self.record_attempt(request, response)
    }

    fn record_attempt(
        &mut self,
        mut request: Request,
        response: Option<Response>,
    ) -> Option<(Request, ResponseBody)> {
        request.ended_at = now();
        let result = response.and_then(|Response { status, is_replay, body }| {
            let body: ResponseBody = if body.is_empty() {
                ResponseBody::default()
            } else {
                serde_json::from_slice(&body).unwrap()
            };
            let draft = body.draft.as_deref().unwrap_or(&body);
            request.outcome = match status {
                ..300 => Outcome::Accepted(ObservedState {
                    revision: draft.revision,
                    high_water_generation: draft.high_water_generation,
                    total: draft.total.as_deref().map_or(0, parse_whole_total),
                    is_replay,
                }),
                // The HTTP server sends a 408 without a body if the request headers time out.
                408 => Outcome::Rejected("request_timeout".to_owned()),
                503 if body.may_have_taken_effect => Outcome::Unknown,
                503 => Outcome::NoEffect,
                _ => Outcome::Rejected(body.code.clone()),
            };
            if request.action == Action::Create {
                request.draft = body.id.as_str().into();
            }
            (status != 503).then(|| (request.clone(), body))
        });
        self.traffic.record_response(&request);
        self.requests.push(request);
        result
    }
}

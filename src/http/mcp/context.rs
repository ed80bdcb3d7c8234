//! Passes a tool's arguments and result around rmcp, as JSON text.
//!
//! rmcp holds JSON as `serde_json::Value`, which rounds numbers to floats and reorders objects.
//! So it receives a message with no arguments, and returns a placeholder for the result. It
//! therefore never sees a fencing token, and cannot log one.

use std::sync::{Arc, OnceLock};

use actix_web::web::{Bytes, Data};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::{
    domain::{Result, digest},
    http::body,
    service::{RequestContext, Service},
};

const NO_ARGUMENTS: &[u8] = b"{}";

pub struct ToolRequestContext {
    pub service: Data<Service>,
    pub context: RequestContext,
    /// `None` if the message could not be parsed here.
    pub arguments: Option<Bytes>,
    /// A placeholder, and the JSON that replaces it.
    result: OnceLock<(Value, String)>,
}

#[derive(Deserialize)]
struct Message<'json> {
    #[serde(borrow)]
    params: Parameters<'json>,
}

#[derive(Deserialize)]
struct Parameters<'json> {
    #[serde(borrow)]
    arguments: Option<&'json RawValue>,
}

impl ToolRequestContext {
    /// Also returns the message for rmcp: `body` without the arguments.
    pub async fn from_body(
        service: Data<Service>,
        context: RequestContext,
        body: Bytes,
    ) -> Result<(Arc<Self>, Bytes)> {
        let (arguments, message) = body::parse(body, |body| Ok(extract_arguments(body))).await?;
        Ok((Arc::new(Self { service, context, arguments, result: OnceLock::new() }), message))
    }

    /// Returns an object that [`Self::replace_placeholder`] will replace with `json`.
    pub fn create_placeholder(&self, json: String) -> Value {
        self.result.get_or_init(|| (json!({digest::generate_secret(): 0}), json)).0.clone()
    }

    pub fn replace_placeholder(&self, message: Bytes) -> Bytes {
        let Some((placeholder, json)) = self.result.get() else { return message };
        String::from_utf8_lossy(&message).replacen(&placeholder.to_string(), json, 1).into()
    }
}

/// Returns the arguments, and the message without them. rmcp reports a malformed message.
fn extract_arguments(body: &[u8]) -> (Option<Bytes>, Bytes) {
    match serde_json::from_slice::<Message<'_>>(body).map(|message| message.params.arguments) {
        Ok(Some(arguments)) => {
            let arguments = arguments.get();
            let start = arguments.as_ptr().addr() - body.as_ptr().addr();
            let rest = [&body[..start], NO_ARGUMENTS, &body[start + arguments.len()..]].concat();
            (Some(arguments.to_owned().into()), rest.into())
        }
        Ok(None) => (Some(NO_ARGUMENTS.into()), Bytes::copy_from_slice(body)),
        Err(_) => (None, Bytes::copy_from_slice(body)),
    }
}

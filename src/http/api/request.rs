//! An authenticated and admitted API request: its headers, path, query and body.

use std::time::{Duration, Instant};

use actix_web::{
    HttpMessage, HttpRequest,
    web::{Bytes, Data, Payload},
};

use crate::{
    admission::MemoryReservation,
    domain::{Code, IfMatch, Result},
    http::{
        body,
        headers::{get_header, parse_idempotency_key},
        middleware::{admission::admit_request, authentication::authenticate},
    },
    input::{self, Input},
    service::{RequestContext, Service},
};

/// After a slower body, the API key is authenticated again, because it may have been revoked.
const SLOW_BODY_THRESHOLD: Duration = Duration::from_millis(250);

pub struct ApiRequest {
    pub service: Data<Service>,
    pub context: RequestContext,
    pub http: HttpRequest,
    payload: Payload,
    pub reservation: MemoryReservation,
}

impl ApiRequest {
    pub async fn admit(
        service: Data<Service>,
        http: HttpRequest,
        payload: Payload,
    ) -> Result<Self> {
        let mut context = authenticate(&service, &http).await?;
        let reservation = admit_request(&http, &context)?;
        let token = get_header(&http, "fencing-token").filter(|token| !token.is_empty());
        context.token = token.map(String::from);
        context.if_match = get_header(&http, "if-match").as_deref().map_or_default(IfMatch::parse);
        if let Some(header) = get_header(&http, "idempotency-key") {
            context.idempotency_key = Some(parse_idempotency_key(&header)?);
        }
        Ok(Self { service, context, http, payload, reservation })
    }

    /// The `{id}` path parameter.
    pub fn id(&self) -> &str {
        self.http.match_info().query("id")
    }

    pub fn parse_path_integer(&self, name: &str) -> Result<i64> {
        let integer = self.http.match_info().query(name).parse().ok().filter(|value| *value > 0);
        integer
            .ok_or_else(|| Code::NotFound.with_detail("The path must end in a positive integer."))
    }

    pub fn parse_query<T: Input>(&self) -> Result<T> {
        let pairs: Vec<(String, String)> = serde_urlencoded::from_str(self.http.query_string())
            .map_err(|cause| {
                Code::MalformedRequest.with_detail(format!("The query is malformed: {cause}."))
            })?;
        input::from_pairs(&pairs)
    }

    pub async fn read_body(&mut self) -> Result<Bytes> {
        let started_at = Instant::now();
        let body = body::read(&self.http, &mut self.payload, &mut self.reservation).await?;
        if started_at.elapsed() > SLOW_BODY_THRESHOLD {
            authenticate(&self.service, &self.http).await?;
        }
        Ok(body)
    }

    pub async fn read_json<T: Input + Send + 'static>(&mut self) -> Result<T> {
        let body = self.read_body().await?;
        self.parse_json(body).await
    }

    /// An empty body gives `T::default()`. With `T = ()`, any field is an error.
    pub async fn read_optional_json<T: Input + Default + Send + 'static>(&mut self) -> Result<T> {
        match self.read_body().await? {
            body if body.trim_ascii().is_empty() => Ok(T::default()),
            body => self.parse_json(body).await,
        }
    }

    pub async fn parse_json<T: Input + Send + 'static>(&self, body: Bytes) -> Result<T> {
        let media_type = self.http.content_type().to_ascii_lowercase();
        if matches!(media_type.as_str(), "application/json" | "") || media_type.ends_with("+json") {
            return body::parse(body, input::from_json).await;
        }
        Err(Code::UnsupportedMediaType
            .with_detail("Send JSON, with Content-Type: application/json."))
    }
}

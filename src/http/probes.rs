//! Health checks and metrics. They need no API key and expose no merchant's data.

use actix_web::{HttpResponse, http::Method, web::Data};
use serde_json::json;

use super::routes::Endpoint;
use crate::{domain::Result, service::Service};

pub fn list_endpoints() -> Vec<Endpoint> {
    vec![
        Endpoint::new(Method::GET, "/healthz", check_alive),
        Endpoint::new(Method::GET, "/readyz", check_ready),
        Endpoint::new(Method::GET, "/metrics", get_metrics),
    ]
}

/// The process is alive, whatever the database's state.
async fn check_alive() -> HttpResponse {
    HttpResponse::Ok().json(json!({"status": "alive"}))
}

/// The store recently committed a write.
async fn check_ready(service: Data<Service>) -> Result<HttpResponse> {
    service.check_ready().await?;
    Ok(HttpResponse::Ok().json(json!({"status": "ready"})))
}

async fn get_metrics(service: Data<Service>) -> Result<HttpResponse> {
    let metrics = service.render_metrics()?;
    let media_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(HttpResponse::Ok().content_type(media_type).body(metrics))
}

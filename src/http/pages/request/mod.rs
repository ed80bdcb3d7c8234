//! An authenticated page request, with its session cookie and its form.

pub mod form;
pub mod session;

use actix_web::{HttpRequest, http::Method, web::Payload};

use self::{form::Form, session::SessionSecret};
use crate::{
    admission::MemoryReservation,
    auth::Permission,
    domain::{Code, Content, IfMatch, Result, RevisionNumber, parse_etag_revision},
    http::{
        body,
        middleware::{admission::admit_request, observability},
    },
    service::{RequestContext, Service},
};

pub struct PageRequest<'a> {
    pub service: &'a Service,
    pub context: RequestContext,
    pub http: &'a HttpRequest,
    pub secret: SessionSecret,
    /// The query of a GET, or the body of a POST whose CSRF token has been verified.
    pub form: Form,
    pub reservation: MemoryReservation,
}

impl<'a> PageRequest<'a> {
    pub async fn authenticate(
        service: &'a Service,
        http: &'a HttpRequest,
        mut payload: Payload,
    ) -> Result<Self> {
        let secret = SessionSecret::from_cookie(http)
            .ok_or_else(|| Code::Unauthenticated.with_detail("Sign in."))?;
        let authenticate =
            || service.authenticate_session(&secret.0, observability::get_request_id(http));
        let mut context = authenticate().await?;
        let mut reservation = admit_request(http, &context)?;
        let form = if http.method() == Method::POST {
            let bytes = body::read(http, &mut payload, &mut reservation).await?;
            let form = Form::from_body(http, bytes).await?;
            session::verify_csrf_token(http, form.get("token"))?;
            // The API key may have been revoked while the body was being read.
            context = authenticate().await?;
            form
        } else {
            Form::from_urlencoded(http.query_string().as_bytes())?
        };
        // A form applies only to the revision that it was rendered from.
        context.if_match = IfMatch::parse(form.get("etag"));
        Ok(Self { service, context, http, secret, form, reservation })
    }

    /// The draft or event id in the path.
    pub fn path_id(&self) -> &str {
        self.http.match_info().query("id")
    }

    /// Loads the revision that the posted form was rendered from.
    pub async fn load_base_content(&self) -> Result<Content> {
        let etag = self.form.get("etag");
        if let Some(number) = parse_etag_revision(etag)
            && number >= RevisionNumber::FIRST
        {
            let revision = self.service.get_revision(&self.context, self.path_id(), number).await?;
            if revision.head.etag == etag {
                return Content::from_stored(revision.content.get());
            }
        }
        Err(Code::RevisionMismatch.with_detail("The form names no revision of this draft."))
    }

    pub fn can_review(&self) -> bool {
        self.context.principal.has_permission(Permission::Review)
    }

    pub fn is_multi_merchant(&self) -> bool {
        self.context.principal.scope.merchant().is_none()
    }
}

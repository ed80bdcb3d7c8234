//! Query strings, URL-encoded forms and multipart forms.

use std::{collections::HashMap, str::FromStr};

use actix_web::{HttpRequest, http::header, web::Bytes};

use crate::{
    domain::{Code, Error, Result},
    http::body,
};

/// Four times the field count of the largest draft's form.
const FIELDS_MAX: usize = 80_000;

#[derive(Default)]
pub struct Form {
    pub fields: HashMap<String, String>,
    /// The uploaded file's name and content.
    pub file: Option<(String, Bytes)>,
}

impl Form {
    pub async fn from_body(request: &HttpRequest, bytes: Bytes) -> Result<Self> {
        let content_type = request.headers().get(header::CONTENT_TYPE);
        let content_type = content_type.and_then(|value| value.to_str().ok());
        match multer::parse_boundary(content_type.unwrap_or_default()) {
            Ok(boundary) => Self::from_multipart(bytes, boundary).await,
            Err(_) => body::parse(bytes, Self::from_urlencoded).await,
        }
    }

    pub fn from_urlencoded(bytes: &[u8]) -> Result<Self> {
        check_field_count(bytes.iter().filter(|byte| **byte == b'&').count())?;
        let fields = serde_urlencoded::from_bytes(bytes).map_err(to_form_error)?;
        Self { fields, file: None }.reject_nul()
    }

    async fn from_multipart(bytes: Bytes, boundary: String) -> Result<Self> {
        let body = futures_util::stream::once(async { Ok::<_, !>(bytes) });
        let mut parts = multer::Multipart::new(body, boundary);
        let mut form = Self::default();
        while let Some(part) = parts.next_field().await.map_err(to_form_error)? {
            check_field_count(part.index())?;
            if let Some(file_name) = part.file_name().map(str::to_owned) {
                form.file = Some((file_name, part.bytes().await.map_err(to_form_error)?));
            } else {
                let name = part.name().unwrap_or_default().to_owned();
                form.fields.insert(name, part.text().await.map_err(to_form_error)?);
            }
        }
        form.reject_nul()
    }

    /// PostgreSQL cannot store NUL. The spreadsheet reader validates a file's content.
    fn reject_nul(self) -> Result<Self> {
        let file_name = self.file.iter().map(|(name, _)| name);
        let mut texts = self.fields.keys().chain(self.fields.values()).chain(file_name);
        let has_nul = texts.any(|text| text.contains('\0'));
        if has_nul { Err(to_form_error("it contains NUL")) } else { Ok(self) }
    }

    /// Returns `""` if the field is missing.
    pub fn get(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    /// Returns `None` if the field is blank or not a valid `T`.
    pub fn parse<T: FromStr>(&self, name: &str) -> Option<T> {
        Some(self.get(name).trim()).filter(|text| !text.is_empty())?.parse().ok()
    }

    /// The 1-based `page` parameter.
    pub fn parse_page_number(&self) -> usize {
        self.parse::<u16>("page").unwrap_or(1).max(1).into()
    }
}

fn check_field_count(count: usize) -> Result<()> {
    if count > FIELDS_MAX { Err(to_form_error("it has too many fields")) } else { Ok(()) }
}

/// Appends the non-empty `parameters` to `path` as a query string.
pub fn build_url(path: &str, parameters: &[(&str, &str)]) -> String {
    let non_empty: Vec<_> = parameters.iter().filter(|(_, value)| !value.is_empty()).collect();
    match serde_urlencoded::to_string(non_empty) {
        Ok(query) if !query.is_empty() => format!("{path}?{query}"),
        _ => path.to_owned(),
    }
}

pub fn to_form_error(cause: impl std::fmt::Display) -> Error {
    Code::MalformedRequest.with_detail(format!("The form could not be read: {cause}."))
}

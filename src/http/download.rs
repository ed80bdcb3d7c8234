//! An exported file as a response, for the API and the pages.

use actix_web::{HttpResponse, http::header::ContentDisposition};

use crate::spreadsheets::ExportedFile;

impl From<ExportedFile> for HttpResponse {
    fn from(file: ExportedFile) -> Self {
        Self::Ok()
            .content_type(file.media_type)
            .insert_header(ContentDisposition::attachment(file.name))
            .body(file.bytes)
    }
}

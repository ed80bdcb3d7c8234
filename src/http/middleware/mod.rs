//! The steps that surround a handler: observability, then authentication, then admission.
//!
//! `observability` wraps every route. Public routes skip the other two, so each authenticated
//! endpoint calls them as functions.

pub mod admission;
pub mod authentication;
pub mod observability;

//! What each path answers.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{ALLOW, CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderValue, VARY};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};

use super::negotiate;
use crate::export::exposition::Format;
use crate::export::{Source, gzip};
use crate::model::Snapshot;

pub type Response = hyper::Response<Full<Bytes>>;

const LANDING_PAGE: &str = concat!(
    "<!DOCTYPE html>\n<html lang=\"en\">\n<title>hwc-exporter</title>\n<h1>hwc-exporter ",
    env!("CARGO_PKG_VERSION"),
    "</h1>\n<p>",
    env!("CARGO_PKG_DESCRIPTION"),
    ".</p>\n<ul>\n",
    "<li><a href=\"/metrics\">Metrics</a></li>\n",
    "<li><a href=\"/healthz\">Health</a></li>\n",
    "<li><a href=\"/readyz\">Readiness</a></li>\n",
    "</ul>\n<p>If a figure is absent, <code>hwc-exporter probe</code> says why.</p>\n</html>\n",
);

pub struct Pages {
    source: Source,
    encoded: RefCell<Encoded>,
}

/// The bodies made from the latest snapshot, which scrapers that arrive together share.
#[derive(Default)]
struct Encoded {
    snapshot: Weak<Snapshot>,
    bodies: Vec<((Format, bool), Bytes)>,
}

impl Pages {
    pub fn new(source: Source) -> Pages {
        Pages { source, encoded: RefCell::default() }
    }

    pub fn answer(&self, request: &Parts) -> Response {
        if !matches!(request.method, Method::GET | Method::HEAD) {
            let mut response = status(StatusCode::METHOD_NOT_ALLOWED);
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            return response;
        }
        match request.uri.path() {
            "/metrics" => self.metrics(&request.headers),
            // The agent counts before it listens, so it is ready as soon as it answers.
            "/healthz" | "/readyz" => status(StatusCode::OK),
            "/" => page("text/html; charset=utf-8", LANDING_PAGE),
            _ => status(StatusCode::NOT_FOUND),
        }
    }

    fn metrics(&self, headers: &HeaderMap) -> Response {
        let (format, gzip) = (negotiate::format(headers), negotiate::gzip(headers));
        let mut response = page(format.content_type(), self.body(format, gzip));
        response.headers_mut().insert(VARY, HeaderValue::from_static("Accept, Accept-Encoding"));
        if gzip {
            response.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        response
    }

    fn body(&self, format: Format, gzip: bool) -> Bytes {
        let snapshot = (self.source)();
        let mut encoded = self.encoded.borrow_mut();
        if encoded.snapshot.as_ptr() != Arc::as_ptr(&snapshot) {
            *encoded = Encoded { snapshot: Arc::downgrade(&snapshot), bodies: Vec::new() };
        }
        if let Some((_, body)) = encoded.bodies.iter().find(|(form, _)| *form == (format, gzip)) {
            return body.clone();
        }
        let text = format.encode(&snapshot).into_bytes();
        let body = Bytes::from(if gzip { gzip::compress(&text) } else { text });
        encoded.bodies.push(((format, gzip), body.clone()));
        body
    }
}

fn page(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// An answer that says no more than its status.
pub fn status(code: StatusCode) -> Response {
    let reason = code.canonical_reason().unwrap_or_default();
    let mut response = page("text/plain; charset=utf-8", format!("{reason}\n"));
    *response.status_mut() = code;
    response
}

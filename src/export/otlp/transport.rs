//! One export request, over gRPC or HTTP.
//!
//! No text from the collector is passed on, since it may quote the credentials that it refused.

use std::time::Duration;

use anyhow::anyhow;
use bytes::Bytes;
use http_body_util::{Collected, Full};
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderName, HeaderValue, RETRY_AFTER, TE};
use hyper::{Method, Request, Response, Version};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceResponse;
use prost::Message;

use super::target::Target;
use crate::config::otlp::{Compression, Protocol};
use crate::export::gzip;
use crate::net::client;

const MAX_ANSWER_BYTES: usize = 1 << 20;
/// A gRPC message follows one byte that says whether it is compressed, and four for its length.
const GRPC_PREFIX: usize = 5;
/// By status code, each with whether OTLP allows another try.
const GRPC_STATUSES: [(&str, bool); 17] = [
    ("OK", false),
    ("CANCELLED", true),
    ("UNKNOWN", false),
    ("INVALID_ARGUMENT", false),
    ("DEADLINE_EXCEEDED", true),
    ("NOT_FOUND", false),
    ("ALREADY_EXISTS", false),
    ("PERMISSION_DENIED", false),
    ("RESOURCE_EXHAUSTED", false),
    ("FAILED_PRECONDITION", false),
    ("ABORTED", true),
    ("OUT_OF_RANGE", true),
    ("UNIMPLEMENTED", false),
    ("INTERNAL", false),
    ("UNAVAILABLE", true),
    ("DATA_LOSS", true),
    ("UNAUTHENTICATED", false),
];

pub struct Failure {
    pub cause: anyhow::Error,
    /// The least wait before another try, or `None` if trying early cannot help.
    pub retry: Option<Duration>,
}

/// The collector could not be reached, or did not answer.
impl From<anyhow::Error> for Failure {
    fn from(cause: anyhow::Error) -> Failure {
        Failure { cause, retry: Some(Duration::ZERO) }
    }
}

/// Returns how many points the collector says that it dropped.
pub async fn send(target: &Target, message: Vec<u8>) -> Result<i64, Failure> {
    let response =
        client::send(&target.url, &target.tls, request(target, message), MAX_ANSWER_BYTES).await?;
    let status = response.status();
    if !status.is_success() {
        let asked = response.headers().get(RETRY_AFTER).and_then(number).unwrap_or(0);
        let retry = matches!(status.as_u16(), 429 | 502..=504).then(|| Duration::from_secs(asked));
        return Err(Failure { cause: anyhow!("the collector answered {status}"), retry });
    }
    let body = match target.protocol {
        Protocol::Http => response.into_body().to_bytes(),
        Protocol::Grpc => grpc_message(response)?,
    };
    let partial =
        ExportMetricsServiceResponse::decode(body).ok().and_then(|answer| answer.partial_success);
    Ok(partial.map_or(0, |partial| partial.rejected_data_points))
}

fn request(target: &Target, message: Vec<u8>) -> Request<Full<Bytes>> {
    let compressed = target.compression == Compression::Gzip;
    let mut body = if compressed { gzip::compress(&message) } else { message };
    let mut headers = target.headers.clone();
    let mut set = |name, value| headers.insert(name, HeaderValue::from_static(value));
    let (version, encoding) = match target.protocol {
        Protocol::Http => {
            set(CONTENT_TYPE, "application/x-protobuf");
            (Version::HTTP_11, CONTENT_ENCODING)
        }
        Protocol::Grpc => {
            set(CONTENT_TYPE, "application/grpc");
            set(TE, "trailers");
            let length = (body.len() as u32).to_be_bytes();
            body = [&[u8::from(compressed)][..], &length, &body].concat();
            (Version::HTTP_2, HeaderName::from_static("grpc-encoding"))
        }
    };
    if compressed {
        set(encoding, "gzip");
    }
    let mut request = Request::new(Full::from(body));
    (*request.method_mut(), *request.version_mut()) = (Method::POST, version);
    *request.headers_mut() = headers;
    request
}

fn grpc_message(response: Response<Collected<Bytes>>) -> Result<Bytes, Failure> {
    // A refusal may come in the headers alone.
    let trailers = response.body().trailers().unwrap_or(response.headers());
    let code = trailers.get("grpc-status").and_then(number);
    match code.and_then(|code| GRPC_STATUSES.get(code as usize)) {
        Some(("OK", _)) => {
            let body = response.into_body().to_bytes();
            Ok(body.slice(GRPC_PREFIX.min(body.len())..))
        }
        Some((name, transient)) => Err(Failure {
            cause: anyhow!("the collector answered {name}"),
            retry: transient.then_some(Duration::ZERO),
        }),
        None => Err(Failure { cause: anyhow!("the answer is not gRPC"), retry: None }),
    }
}

fn number(value: &HeaderValue) -> Option<u64> {
    value.to_str().ok()?.trim().parse().ok()
}

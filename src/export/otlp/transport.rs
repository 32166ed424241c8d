//! Sends one export request, over HTTP or gRPC.
//!
//! No text from the collector is passed on, since it may quote the credentials that it refused.

use std::error::Error;
use std::fmt;
use std::io::Write;
use std::time::Duration;

use bytes::Bytes;
use flate2::write::GzEncoder;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};
use http::uri::PathAndQuery;
use http::{Method, Request, Response, StatusCode};
use http_body_util::{Collected, Full};
use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsServiceRequest, ExportMetricsServiceResponse,
};
use prost::Message;
use tonic::body::Body;
use tonic::client::Grpc;
use tonic::codec::CompressionEncoding;
use tonic::metadata::MetadataMap;
use tonic::{Code, Status};
use tonic_prost::ProstCodec;
use tower::service_fn;

use super::target::{GRPC_PATH, Target};
use crate::config::otlp::{Compression, Protocol};

const MAX_RESPONSE_BYTES: usize = 1 << 20;

/// The HTTP statuses after which OTLP's specification allows another try.
const RETRYABLE_STATUSES: [StatusCode; 4] = [
    StatusCode::TOO_MANY_REQUESTS,
    StatusCode::BAD_GATEWAY,
    StatusCode::SERVICE_UNAVAILABLE,
    StatusCode::GATEWAY_TIMEOUT,
];

/// The gRPC codes after which OTLP's specification allows another try.
const RETRYABLE_CODES: [Code; 6] = [
    Code::Cancelled,
    Code::DeadlineExceeded,
    Code::Aborted,
    Code::OutOfRange,
    Code::Unavailable,
    Code::DataLoss,
];

/// Why a push failed, and whether to try again before the next one is due.
#[derive(Clone, Debug)]
pub struct Failure {
    message: String,
    /// The least wait before another try, or `None` if trying early cannot help.
    pub retry_after: Option<Duration>,
}

impl Failure {
    /// Makes a failure that may soon pass, such as a collector that is down.
    pub fn transient(message: String) -> Failure {
        Failure { message, retry_after: Some(Duration::ZERO) }
    }

    /// Makes a failure that an early try would only repeat.
    pub fn lasting(message: String) -> Failure {
        Failure { message, retry_after: None }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl Error for Failure {}

/// Sends `message`, and returns how many of its points the collector says that it dropped.
pub async fn send(target: &Target, message: ExportMetricsServiceRequest) -> Result<i64, Failure> {
    let response = match target.protocol {
        Protocol::Http => send_over_http(target, message).await?,
        Protocol::Grpc => send_over_grpc(target, message).await?,
    };
    Ok(response.partial_success.map_or(0, |partial| partial.rejected_data_points))
}

async fn send_over_http(
    target: &Target,
    message: ExportMetricsServiceRequest,
) -> Result<ExportMetricsServiceResponse, Failure> {
    let mut body = message.encode_to_vec();
    drop(message);
    let mut headers = target.headers.clone();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
    if target.compression == Compression::Gzip {
        body = gzip(&body).expect("writing to memory cannot fail");
        headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    let mut request = Request::new(Body::new(Full::<Bytes>::from(body)));
    *request.method_mut() = Method::POST;
    *request.headers_mut() = headers;
    let response = exchange(target, request).await?;
    // The status has already said that the push arrived, so a body that is not OTLP does no harm.
    Ok(ExportMetricsServiceResponse::decode(response.into_body().to_bytes()).unwrap_or_default())
}

fn gzip(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes)?;
    encoder.finish()
}

async fn send_over_grpc(
    target: &Target,
    message: ExportMetricsServiceRequest,
) -> Result<ExportMetricsServiceResponse, Failure> {
    let mut client = Grpc::new(service_fn(|request| exchange(target, request)));
    if target.compression == Compression::Gzip {
        client = client.send_compressed(CompressionEncoding::Gzip);
    }
    let mut request = tonic::Request::new(message);
    *request.metadata_mut() = MetadataMap::from_headers(target.headers.clone());
    let path = PathAndQuery::from_static(GRPC_PATH);
    match client.unary(request, path, ProstCodec::default()).await {
        Ok(response) => Ok(response.into_inner()),
        Err(status) => Err(grpc_failure(&status)),
    }
}

fn grpc_failure(status: &Status) -> Failure {
    // A failure of `exchange` comes back wrapped in a status.
    if let Some(failure) = status.source().and_then(|source| source.downcast_ref::<Failure>()) {
        return failure.clone();
    }
    let message = format!("the collector answered {:?}", status.code());
    if RETRYABLE_CODES.contains(&status.code()) {
        Failure::transient(message)
    } else {
        Failure::lasting(message)
    }
}

/// Does the HTTP exchange that both protocols rest on. Any status but a success is a failure.
async fn exchange(
    target: &Target,
    request: Request<Body>,
) -> Result<Response<Collected<Bytes>>, Failure> {
    let response = match target.collector.send(request, MAX_RESPONSE_BYTES).await {
        Ok(response) => response,
        Err(cause) => return Err(Failure::transient(format!("{cause:#}"))),
    };
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let mut failure = Failure::lasting(format!("the collector answered {status}"));
    if RETRYABLE_STATUSES.contains(&status) {
        failure.retry_after = Some(retry_after(response.headers()).unwrap_or_default());
    }
    Err(failure)
}

/// Returns the wait that a `Retry-After` header asks for, if it is given in seconds.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds = headers.get(RETRY_AFTER)?.to_str().ok()?.trim().parse().ok()?;
    Some(Duration::from_secs(seconds))
}

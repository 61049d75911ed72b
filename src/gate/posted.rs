//! Reads the body of a POST, which its client has as long to send as it has for a head.

use std::time::Duration;

use http::header::CONTENT_ENCODING;
use http::{HeaderMap, HeaderValue};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use crate::model::{Posted, Route, Unrouted};

pub async fn choose(route: &Route, headers: &HeaderMap, mut body: Incoming, time: Duration) -> Result<Route, Unrouted> {
    let mut posted = Posted::to(route, headers.get(CONTENT_ENCODING).map(HeaderValue::as_bytes))?;
    let read = async {
        while let Some(frame) = body.frame().await {
            posted.read(&frame.or(Err(Posted::UNREADABLE))?.into_data().unwrap_or_default())?;
        }
        posted.route()
    };
    tokio::time::timeout(time, read).await.unwrap_or(Err(Posted::UNREADABLE))
}

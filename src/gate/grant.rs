//! The response to an allowed request: all of it, a range of it, or word that the client has it.

use std::rc::Rc;

use headers::{ETag, HeaderMapExt, IfNoneMatch};
use http::header::{CONTENT_LENGTH, CONTENT_RANGE, IF_RANGE, RANGE};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};

use super::body::Body;
use super::connection_table::Channel;
use super::delivery::Delivery;
use super::recorder::Recorded;
use super::response_cache::Answer;
use super::transfer::Transfer;
use super::verified_files::Stored;
use crate::digest::Blob;
use crate::model::Target;
use crate::policy::Content;

pub struct Grant {
    pub answer: Rc<Answer>,
    pub status: StatusCode,
    /// The first and last byte, where not all of the file is sent.
    pub range: Option<(u64, u64)>,
    head_only: bool,
    pub stored: Option<Stored>,
}

impl Grant {
    pub fn new(answer: Rc<Answer>, head_only: bool, headers: &HeaderMap) -> Self {
        let (status, range) = match (answer.permit.content(), &answer.etag) {
            (Content::Redirect(_), _) => (StatusCode::MOVED_PERMANENTLY, None),
            (Content::File { blob, .. }, _) if answer.route.kind().is_posted => {
                let first = answer.route.ecosystem().protocol().bytes_left_out(&answer.route);
                (StatusCode::OK, (1..blob.size).contains(&first).then(|| (first, blob.size - 1)))
            }
            (_, Some(etag)) if client_has(etag, headers) => (StatusCode::NOT_MODIFIED, None),
            (Content::File { blob, .. }, etag)
                if !head_only && headers.get(IF_RANGE).is_none_or(|asked| Some(asked) == etag.as_ref()) =>
            {
                select(headers.get(RANGE), blob.size)
            }
            _ => (StatusCode::OK, None),
        };
        Self { answer, status, range, head_only, stored: None }
    }

    /// The file that the permit names, if it is not a page.
    pub fn file(&self) -> Option<Blob> {
        if let Content::File { blob, .. } = self.answer.permit.content() { Some(*blob) } else { None }
    }

    pub fn has_body(&self) -> bool {
        !self.head_only && self.status.is_success()
    }

    pub fn body_bytes(&self) -> u64 {
        if self.has_body() { self.length() } else { 0 }
    }

    /// A body needs all three: the permit, the record, and for a file the store's word.
    pub fn respond(
        self,
        headers: HeaderMap,
        recorded: Recorded,
        delivery: Rc<Delivery>,
        channel: &Rc<Channel>,
        encrypted: bool,
    ) -> Response<Body> {
        delivery.begun.set(true);
        let (length, has_body) = (self.length(), self.has_body());
        let body = match (self.answer.permit.content(), self.stored) {
            (Content::Page(page), _) if has_body => Body::Whole(Some(delivery.piece(page.body.clone()))),
            (Content::File { .. }, Some(stored)) if has_body => {
                let start = self.range.map_or(0, |(first, _)| first);
                Body::file(Transfer::new(delivery.gate, stored, recorded, start, length), delivery, channel, encrypted)
            }
            _ => Body::EMPTY,
        };
        let mut response = Response::new(body);
        *response.status_mut() = self.status;
        *response.headers_mut() = headers;
        response
    }

    pub fn headers(&self, target: &Target) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(self.answer.headers.len() + 1);
        for (name, value) in &self.answer.headers {
            headers.insert(name, value.clone());
        }
        let size = self.answer.blob.map_or(0, |blob| blob.size);
        match self.range {
            Some(_) if self.status == StatusCode::OK => {}
            Some((first, last)) => add(&mut headers, CONTENT_RANGE, format!("bytes {first}-{last}/{size}")),
            None if self.status == StatusCode::RANGE_NOT_SATISFIABLE => {
                add(&mut headers, CONTENT_RANGE, format!("bytes */{size}"))
            }
            None if self.head_only && self.status == StatusCode::OK => {
                add(&mut headers, CONTENT_LENGTH, size.to_string())
            }
            None => {}
        }
        if target.query.is_some() {
            let route = &self.answer.route;
            let page = if let Content::Page(page) = self.answer.permit.content() { Some(page) } else { None };
            for (name, text) in route.ecosystem().protocol().echo(route, target, page) {
                add(&mut headers, name, text.into_owned());
            }
        }
        headers
    }

    fn length(&self) -> u64 {
        self.range.map_or(self.answer.blob.map_or(0, |blob| blob.size), |(first, last)| last - first + 1)
    }
}

fn add(headers: &mut HeaderMap, name: HeaderName, value: String) {
    headers.extend(HeaderValue::try_from(value).map(|value| (name, value)));
}

fn client_has(etag: &HeaderValue, headers: &HeaderMap) -> bool {
    headers.typed_get::<IfNoneMatch>().is_some_and(|held| {
        etag.to_str()
            .ok()
            .and_then(|etag| etag.parse::<ETag>().ok())
            .is_some_and(|etag| !held.precondition_passes(&etag))
    })
}

/// One range is served. Several, or one that is malformed, get the whole file, as RFC 9110 allows.
fn select(range: Option<&HeaderValue>, size: u64) -> (StatusCode, Option<(u64, u64)>) {
    let parsed = range.and_then(|range| http_range_header::parse_range_header(range.to_str().ok()?).ok());
    match parsed.filter(|parsed| parsed.len() == 1).map(|parsed| parsed.validate(size)).as_ref().map(Result::as_deref) {
        Some(Ok([range])) => (StatusCode::PARTIAL_CONTENT, Some((*range.start(), *range.end()))),
        Some(Err(_)) => (StatusCode::RANGE_NOT_SATISFIABLE, None),
        _ => (StatusCode::OK, None),
    }
}

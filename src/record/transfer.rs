//! The bodies of the recorder's answers. A file is hashed as it passes, and no more than a chunk of it is held.

use std::fs::File;
use std::io::{self, Seek};

use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use sha2::{Digest as _, Sha256};
use tokio_util::io::ReaderStream;

use crate::digest::Digest;
use crate::error::Error;
use crate::upstream::Arriving;
use crate::upstream::header;

pub type Body = UnsyncBoxBody<Bytes, io::Error>;

pub fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

/// From where the file stands to its end.
pub fn from_file(mut file: File, content_type: &'static str) -> Response<Body> {
    let length = file.metadata().and_then(|facts| Ok(facts.len() - file.stream_position()?));
    let pieces = ReaderStream::with_capacity(tokio::fs::File::from_std(file), 256 << 10);
    let mut response = Response::new(StreamBody::new(pieces.map_ok(Frame::data)).boxed_unsync());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().extend(length.map(|length| (CONTENT_LENGTH, length.into())));
    response
}

/// `ended` gets the digest of all that arrived, or why that stopped. It is not called if the client leaves first.
pub fn passing(arriving: Arriving, ended: impl FnOnce(Result<Digest, Error>) + Send + 'static) -> Body {
    let left: Option<u64> = header(arriving.headers(), CONTENT_LENGTH).and_then(|length| length.parse().ok());
    let frames = stream::unfold(Some((arriving, Sha256::new(), left, ended)), |state| async {
        let (mut arriving, mut hash, left, ended) = state?;
        let chunk = match arriving.chunk().await {
            Ok(chunk) => chunk,
            Err(fault) => {
                ended(Err(fault.error));
                return Some((Err(io::ErrorKind::UnexpectedEof.into()), None));
            }
        };
        chunk.iter().for_each(|chunk| hash.update(chunk));
        let left = left.map(|left| left.saturating_sub(chunk.as_ref().map_or(0, |chunk| chunk.len() as u64)));
        // A body of a known length is not read again after its last byte.
        let state = match chunk.is_none() || left == Some(0) {
            true => {
                ended(Ok(hash.into()));
                None
            }
            false => Some((arriving, hash, left, ended)),
        };
        Some((Ok(Frame::data(chunk?)), state))
    });
    StreamBody::new(frames).boxed_unsync()
}

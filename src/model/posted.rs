//! The body of the one kind of request that has one. It passes through in pieces, and only chooses a route.

use std::io::{self, Write};

use flate2::write::GzDecoder;

use super::{Route, Unrouted};

/// Of a body, both as it is sent and unpacked.
const BODY_LIMIT: usize = 1 << 20;
const TOO_LARGE: Unrouted = Unrouted::new(413, "UNSUPPORTED", "the body is over the limit of 1 MiB");

/// It keeps a few bytes at most.
pub trait Chooser: Send {
    fn read(&mut self, piece: &[u8]) -> Result<(), Unrouted>;

    /// One of a fixed few, for the same package as the path's.
    fn chosen(&self) -> Result<Route, Unrouted>;
}

pub struct Posted {
    sent: usize,
    way: Way,
}

enum Way {
    Plain(Counted),
    Packed(Box<GzDecoder<Counted>>),
}

struct Counted {
    chooser: Box<dyn Chooser>,
    size: usize,
    fault: Option<Unrouted>,
}

impl Posted {
    pub const UNREADABLE: Unrouted = Unrouted::new(400, "UNSUPPORTED", "the body is cut short, late or malformed");

    /// `encoding` is the request's `Content-Encoding`.
    pub fn to(route: &Route, encoding: Option<&[u8]>) -> Result<Self, Unrouted> {
        let chooser = route.ecosystem().protocol().chooser(route).ok_or(Unrouted::NO_SUCH_ROUTE)?;
        let counted = Counted { chooser, size: 0, fault: None };
        let way = match encoding {
            None | Some(b"identity") => Way::Plain(counted),
            Some(b"gzip" | b"x-gzip") => Way::Packed(Box::new(GzDecoder::new(counted))),
            Some(_) => return Err(Unrouted::new(415, "UNSUPPORTED", "the body is neither plain nor gzip")),
        };
        Ok(Self { sent: 0, way })
    }

    pub fn read(&mut self, piece: &[u8]) -> Result<(), Unrouted> {
        self.sent += piece.len();
        let written = match &mut self.way {
            _ if self.sent > BODY_LIMIT => return Err(TOO_LARGE),
            Way::Plain(counted) => counted.write_all(piece),
            Way::Packed(decoder) => decoder.write_all(piece),
        };
        written.map_err(|_| self.fault())
    }

    pub fn route(mut self) -> Result<Route, Unrouted> {
        if let Way::Packed(decoder) = &mut self.way
            && decoder.try_finish().is_err()
        {
            return Err(self.fault());
        }
        self.counted().chooser.chosen()
    }

    fn counted(&self) -> &Counted {
        match &self.way {
            Way::Plain(counted) => counted,
            Way::Packed(decoder) => decoder.get_ref(),
        }
    }

    fn fault(&self) -> Unrouted {
        self.counted().fault.unwrap_or(Self::UNREADABLE)
    }
}

impl Write for Counted {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        self.size += piece.len();
        self.fault = self.fault.or((self.size > BODY_LIMIT).then_some(TOO_LARGE));
        self.fault = self.fault.or_else(|| self.chooser.read(piece).err());
        self.fault.map_or(Ok(piece.len()), |_| Err(io::ErrorKind::InvalidData.into()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

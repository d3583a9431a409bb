//! Reading parts of a file on the Hub without downloading the rest.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::thread;

use super::client::{Failure, header};
use super::transfer::{MAX_ATTEMPTS, Transfer};

/// Makes one request for each read.
pub(super) struct Ranges<'a> {
    transfer: Transfer<'a>,
    unread: Range<u64>,
}

impl<'a> Transfer<'a> {
    /// Reads `range`, or as much of it as the file has, by requests for at least `request_bytes`.
    pub fn ranges(self, range: Range<u64>, request_bytes: usize) -> BufReader<Ranges<'a>> {
        let unread = range.start..range.end.min(self.file.size);
        BufReader::with_capacity(request_bytes, Ranges { transfer: self, unread })
    }
}

impl Ranges<'_> {
    fn request(&self, bytes: &mut [u8]) -> Result<(), Failure> {
        let (start, last) = (self.unread.start, self.unread.start + bytes.len() as u64 - 1);
        let response = self.transfer.client.get(&self.transfer.path(), Some(&format!("{start}-{last}")))?;
        // A server that ignores the range sends the file from its start.
        if !header(&response, "content-range").map_or(start == 0, |sent| sent.starts_with(&format!("bytes {start}-"))) {
            return Err(Failure::permanent("the server does not send the part of a file that it is asked for"));
        }
        let broken = |error| Failure::transient(format!("the connection broke ({error}); try again"));
        response.into_body().into_reader().read_exact(bytes).map_err(broken)
    }
}

impl Read for Ranges<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = self.unread.end.saturating_sub(self.unread.start).min(bytes.len() as u64) as usize;
        let mut failures = 0;
        while count > 0
            && let Err(failure) = self.request(&mut bytes[..count])
        {
            failures += 1;
            if !failure.transient || failures == MAX_ATTEMPTS {
                return Err(io::Error::other(failure.reason));
            }
            thread::sleep(self.transfer.client.environment.retry_pause * failures);
        }
        self.unread.start += count as u64;
        Ok(count)
    }
}

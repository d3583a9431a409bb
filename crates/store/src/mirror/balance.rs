//! Choosing the drive that will finish a read sooner.

use std::time::Instant;

/// The share of a drive's measurements that outlasts each of its reads.
const MEMORY: f64 = 0.98;

/// A drive that has been passed over this often is measured afresh, in case it has become faster.
const PATIENCE: u32 = 256;

#[derive(Clone, Copy)]
struct Drive {
    /// Bytes of the reads under way.
    queued: usize,
    /// Bytes read lately, and the seconds in which any read was under way meanwhile.
    bytes: f64,
    busy: f64,
    counted_until: Instant,
    passed_over: u32,
}

impl Drive {
    /// Unmeasured, a drive seems as fast as can be for one read at a time.
    fn seconds_to_finish(&self, len: usize) -> f64 {
        match self.queued {
            0 if self.bytes == 0.0 || self.passed_over >= PATIENCE => 0.0,
            _ if self.bytes == 0.0 => f64::INFINITY,
            queued => (queued + len) as f64 * self.busy / self.bytes,
        }
    }

    fn count_time(&mut self, now: Instant) {
        if self.queued > 0 {
            self.busy += (now - self.counted_until).as_secs_f64();
        }
        self.counted_until = now;
    }
}

/// The speeds and queues of two drives.
pub(super) struct Balance([Drive; 2]);

impl Balance {
    pub fn new(now: Instant) -> Self {
        Self([Drive { queued: 0, bytes: 0.0, busy: 0.0, counted_until: now, passed_over: 0 }; 2])
    }

    /// Queues a read of `len` bytes, and returns its drive.
    pub fn start(&mut self, len: usize, now: Instant) -> usize {
        let [first, second] = self.0.map(|drive| drive.seconds_to_finish(len));
        let chosen = usize::from(second < first);
        self.0[1 - chosen].passed_over = self.0[1 - chosen].passed_over.saturating_add(1);
        let drive = &mut self.0[chosen];
        if drive.queued == 0 && drive.passed_over >= PATIENCE {
            (drive.bytes, drive.busy) = (0.0, 0.0);
        }
        drive.count_time(now);
        (drive.queued, drive.passed_over) = (drive.queued + len, 0);
        chosen
    }

    pub fn end(&mut self, drive: usize, len: usize, now: Instant) {
        let drive = &mut self.0[drive];
        drive.count_time(now);
        drive.queued -= len;
        (drive.bytes, drive.busy) = ((drive.bytes + len as f64) * MEMORY, drive.busy * MEMORY);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Simulates 16 threads on drives that take so many microseconds for each read in turn, and returns the second's share.
    fn share(balance: &mut Balance, now: &mut Instant, microseconds: [u64; 2]) -> f64 {
        const READS: usize = 10_000;
        let (mut free_at, mut under_way, mut counts) = ([*now; 2], Vec::new(), [0; 2]);
        for read in 0..READS + 16 {
            if read >= 16 {
                under_way.sort();
                let drive;
                (*now, drive) = under_way.remove(0);
                balance.end(drive, 1 << 20, *now);
            }
            if read < READS {
                let drive = balance.start(1 << 20, *now);
                free_at[drive] = free_at[drive].max(*now) + Duration::from_micros(microseconds[drive]);
                under_way.push((free_at[drive], drive));
                counts[drive] += 1;
            }
        }
        f64::from(counts[1]) / READS as f64
    }

    #[test]
    fn reads_are_shared_by_speed_and_follow_it_when_it_changes() {
        let mut now = Instant::now();
        let mut balance = Balance::new(now);
        for (microseconds, expected) in [([100, 100], 0.5), ([100, 300], 0.25), ([400, 100], 0.8), ([100, 9900], 0.01)]
        {
            let share = share(&mut balance, &mut now, microseconds);
            assert!((share - expected).abs() < 0.02, "{microseconds:?}: {share}");
        }
        // The slow drive has only had the odd read, and must be seen to have recovered.
        assert!(share(&mut balance, &mut now, [100, 100]) > 0.45);
    }
}

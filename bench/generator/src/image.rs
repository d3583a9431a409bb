//! A file that is yet to be written, and writing it on all cores.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use fastrand::Rng;

/// Enough that rows do not resemble each other, and that a file system gains little by compressing them.
pub(crate) const POOL_WEIGHTS: usize = 1 << 20;

const WRITE_BYTES: usize = 1 << 20;

type Make = Box<dyn Fn(&mut Rng) -> Vec<u8> + Send + Sync>;

pub(crate) enum Content {
    Exactly(Make),
    /// Encoding every weight would be slow, so blocks are drawn at random from a pool of encoded ones.
    Drawn {
        pool: Arc<Pool>,
        bytes: u64,
    },
}

pub(crate) struct Pool {
    block_bytes: usize,
    make: Make,
    blocks: std::sync::OnceLock<Vec<u8>>,
}

/// Pools, shared by the tensors that have the same key.
pub(crate) struct Pools<Key>(HashMap<Key, Arc<Pool>>);

impl<Key: std::hash::Hash + Eq> Pools<Key> {
    pub fn new() -> Self {
        Self(HashMap::new())
    }

    pub fn draw(
        &mut self,
        key: Key,
        bytes: u64,
        block_bytes: usize,
        make: impl Fn(&mut Rng) -> Vec<u8> + Send + Sync + 'static,
    ) -> Content {
        let new = || Arc::new(Pool { block_bytes, make: Box::new(make), blocks: Default::default() });
        Content::Drawn { pool: self.0.entry(key).or_insert_with(new).clone(), bytes }
    }
}

pub(crate) struct Image {
    pub header: Vec<u8>,
    /// Each with its offset.
    pub contents: Vec<(u64, Content)>,
    pub size: u64,
}

impl Image {
    /// The file gets its name only once it is whole and on the disk.
    pub fn write(&self, path: &Path) -> Result<()> {
        let draft = path.with_added_extension("part");
        fs::write(&draft, &self.header).with_context(|| format!("cannot write {}", draft.display()))?;
        let queue = Mutex::new(self.contents.iter());
        let next = || queue.lock().ok()?.next();
        let write = || {
            let mut file = File::options().write(true).open(&draft)?;
            file.set_len(self.size)?;
            while let Some((offset, content)) = next() {
                file.seek(SeekFrom::Start(*offset))?;
                content.write(&mut Rng::with_seed(*offset), &mut file)?;
            }
            file.sync_all()
        };
        let threads = std::thread::available_parallelism()?.get();
        std::thread::scope(|scope| {
            let writers: Vec<_> = (0..threads).map(|_| scope.spawn(write)).collect();
            writers.into_iter().try_for_each(|writer| writer.join().expect("a writer does not panic"))
        })
        .inspect_err(|_| _ = fs::remove_file(&draft))
        .with_context(|| format!("cannot write {}", draft.display()))?;
        Ok(fs::rename(draft, path)?)
    }
}

impl Content {
    fn write(&self, random: &mut Rng, file: &mut File) -> std::io::Result<()> {
        let (pool, mut left) = match self {
            Self::Exactly(make) => return file.write_all(&make(random)),
            Self::Drawn { pool, bytes } => (pool, *bytes as usize),
        };
        let (blocks, width) = (pool.blocks.get_or_init(|| (pool.make)(&mut Rng::with_seed(0))), pool.block_bytes);
        let (mut buffer, count) = (vec![0; WRITE_BYTES / width * width], blocks.len() / width);
        while left > 0 {
            buffer.truncate(left);
            for block in buffer.chunks_mut(width) {
                block.copy_from_slice(&blocks[random.usize(..count) * width..][..block.len()]);
            }
            file.write_all(&buffer)?;
            left -= buffer.len();
        }
        Ok(())
    }
}

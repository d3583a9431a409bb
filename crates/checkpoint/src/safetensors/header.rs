//! The header of one safetensors file: its length, then a JSON table of tensors.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use rufous_kernels::Format;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error::{At, Error};
use crate::settings::shortened;
use crate::tensor::Entry;
use crate::{Dtype, file};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
const LENGTH_BYTES: u64 = 8;

#[derive(Deserialize)]
struct Description {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: (u64, u64),
}

/// The file's size and its tensors.
pub(super) fn read(path: &Path) -> Result<(u64, Vec<Entry>), Error> {
    let (mut reader, size) = file::open(path)?;
    if size < LENGTH_BYTES {
        return Err(file::truncated(path, size, LENGTH_BYTES));
    }
    let mut length = [0; LENGTH_BYTES as usize];
    reader.read_exact(&mut length).at(path)?;
    let length = u64::from_le_bytes(length);
    if length > MAX_HEADER_BYTES {
        return Err(Error::invalid(path, "not a safetensors file"));
    }
    let data_start = LENGTH_BYTES + length;
    if data_start > size {
        return Err(file::truncated(path, size, data_start));
    }
    let mut json = vec![0; length as usize];
    reader.read_exact(&mut json).at(path)?;
    let entries = parse(&json, data_start)
        .map_err(|error| Error::invalid(path, format!("damaged safetensors header: {}", shortened(error))))?;
    Ok((size, entries))
}

fn parse(json: &[u8], data_start: u64) -> serde_json::Result<Vec<Entry>> {
    let mut table: BTreeMap<String, &RawValue> = serde_json::from_slice(json)?;
    table.remove("__metadata__");
    let entry = |(name, description): (String, &RawValue)| {
        let Description { dtype, shape, data_offsets: (start, end) } = serde_json::from_str(description.get())?;
        let bytes = end.wrapping_sub(start);
        let dtype = match dtype.as_str() {
            "F32" => Dtype::Format(Format::F32),
            "F16" => Dtype::Format(Format::F16),
            "BF16" => Dtype::Format(Format::BF16),
            "U8" => Dtype::U8,
            "U32" => Dtype::U32,
            "F8_E4M3" => Dtype::E4M3,
            other => Dtype::Unknown { name: shortened(other).into(), bytes },
        };
        Ok(Entry { name, offset: data_start.saturating_add(start), dtype, shape, stated_bytes: Some(bytes) })
    };
    table.into_iter().map(entry).collect()
}

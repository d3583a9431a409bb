//! The header of one safetensors file: its length, then a JSON table of tensors.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use rufous_kernels::Format;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error::{At, Error};
use crate::settings::shortened;
use crate::tensor::{Entry, Index};
use crate::{Dtype, file};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
const LENGTH_BYTES: u64 = 8;
const COLIBRI_STAMPS: [&str; 4] = ["f32", "int8-row", "int4-row", "int4-grouped"];

#[derive(Deserialize)]
struct Description {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: (u64, u64),
}

#[derive(Deserialize)]
struct Metadata {
    /// A JSON object with the format of some tensors.
    #[serde(rename = "colibri.fmt")]
    stamps: Option<String>,
}

/// Adds a file's tensors to `index`.
pub(crate) fn read(path: &Path, index: &mut Index) -> Result<(), Error> {
    let (reader, size) = file::open(path)?;
    index.add_file(path, size, parse(path, reader, size)?)
}

/// The tensors of a file of `size` bytes, which messages call `path`.
pub(crate) fn parse(path: &Path, mut reader: impl Read, size: u64) -> Result<Vec<Entry>, Error> {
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
    parse_table(&json, data_start)
        .map_err(|error| Error::invalid(path, format!("damaged safetensors header: {}", shortened(error))))
}

fn parse_table(json: &[u8], data_start: u64) -> serde_json::Result<Vec<Entry>> {
    let mut table: BTreeMap<String, &RawValue> = serde_json::from_slice(json)?;
    let metadata = table.remove("__metadata__").map_or("null", RawValue::get);
    let stamps = serde_json::from_str::<Option<Metadata>>(metadata)?.and_then(|metadata| metadata.stamps);
    let stamps: BTreeMap<String, String> = serde_json::from_str(stamps.as_deref().unwrap_or("{}"))?;
    let entry = |(name, description): (String, &RawValue)| {
        let Description { dtype, shape, data_offsets: (start, end) } = serde_json::from_str(description.get())?;
        let bytes = end.wrapping_sub(start);
        // Sizes alone could take another of colibri's formats for one that is implemented.
        let stamp = stamps.get(&name).filter(|stamp| !COLIBRI_STAMPS.contains(&stamp.as_str()));
        let dtype = match stamp.unwrap_or(&dtype).as_str() {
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

/// The start of a file that holds `tensors` one after another.
#[cfg(feature = "hub")]
pub(crate) fn encode(tensors: &[(String, crate::Tensor)]) -> Vec<u8> {
    let mut end = 0;
    let describe = |(name, tensor): &(String, crate::Tensor)| {
        let start = end;
        end += tensor.bytes();
        let dtype = tensor.dtype.to_string();
        (name.clone(), serde_json::json!({ "dtype": dtype, "shape": tensor.shape, "data_offsets": [start, end] }))
    };
    let table = serde_json::Value::Object(tensors.iter().map(describe).collect()).to_string();
    [&(table.len() as u64).to_le_bytes(), table.as_bytes()].concat()
}

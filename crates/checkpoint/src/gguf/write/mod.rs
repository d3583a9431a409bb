//! Laying out a GGUF file.

mod text;

use rufous_kernels::Format;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json};

pub use text::text_metadata;

use super::header::DEFAULT_ALIGNMENT;
use super::reader::Kind;

/// Settings in the order in which they are written.
pub type Metadata = Vec<(String, Value)>;

/// Declares each kind of value, alone and as a list.
macro_rules! values {
    ($($one:ident($type:ty), $many:ident;)*) => {
        /// A setting. llama.cpp insists on each key's exact type.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Value {
            $($one($type), $many(Vec<$type>),)*
        }

        impl Value {
            fn encode(&self, bytes: &mut Vec<u8>) {
                match self {
                    $(Self::$one(value) => {
                        Kind::$one.encode(bytes);
                        value.encode(bytes);
                    }
                    Self::$many(values) => {
                        Kind::Array.encode(bytes);
                        Kind::$one.encode(bytes);
                        values.len().encode(bytes);
                        values.iter().for_each(|value| value.encode(bytes));
                    })*
                }
            }
        }

        $(impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$one(value)
            }
        }

        impl From<Vec<$type>> for Value {
            fn from(values: Vec<$type>) -> Self {
                Self::$many(values)
            }
        })*
    };
}

values! {
    U32(u32), U32s;
    I32(i32), I32s;
    F32(f32), F32s;
    Bool(bool), Bools;
    String(String), Strings;
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.into())
    }
}

impl Value {
    /// Types settings as llama.cpp's converter does: whole numbers are unsigned, except in lists. Fails with the key of
    /// a value that GGUF has no type for.
    pub fn from_settings(settings: &Map<String, Json>) -> Result<Metadata, String> {
        settings.iter().map(|(key, value)| Ok((key.clone(), Self::from_json(value).ok_or(key)?))).collect()
    }

    fn from_json(value: &Json) -> Option<Self> {
        fn read<T: DeserializeOwned + Into<Value>>(value: &Json) -> Option<Value> {
            T::deserialize(value).ok().map(T::into)
        }
        let scalars = [read::<u32>, read::<f32>, read::<bool>, read::<String>];
        let lists = [read::<Vec<i32>>, read::<Vec<f32>>, read::<Vec<bool>>, read::<Vec<String>>];
        scalars.iter().chain(&lists).find_map(|read| read(value))
    }
}

/// A tensor to be written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declaration {
    pub name: String,
    pub format: Format,
    /// Row-major: the outermost dimension comes first.
    pub shape: Vec<usize>,
}

impl Declaration {
    pub fn columns(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    pub fn rows(&self) -> usize {
        self.shape.iter().rev().skip(1).product()
    }

    pub fn bytes(&self) -> u64 {
        self.rows() as u64 * self.format.row_bytes(self.columns()) as u64
    }
}

/// Where everything goes in a file, so that its tensors can be written in any order. The gaps are zeros.
pub struct Layout {
    /// The start of the file.
    pub header: Vec<u8>,
    pub offsets: Vec<u64>,
    pub file_size: u64,
}

impl Layout {
    pub fn new(metadata: &[(String, Value)], tensors: &[Declaration]) -> Self {
        let mut header = b"GGUF\x03\0\0\0".to_vec();
        tensors.len().encode(&mut header);
        metadata.len().encode(&mut header);
        for (key, value) in metadata {
            key.encode(&mut header);
            value.encode(&mut header);
        }
        let (mut offsets, mut end) = (Vec::new(), 0);
        for tensor in tensors {
            tensor.name.encode(&mut header);
            (tensor.shape.len() as u32).encode(&mut header);
            tensor.shape.iter().rev().for_each(|size| size.encode(&mut header));
            tensor.format.gguf_id().encode(&mut header);
            header.extend(u64::to_le_bytes(end));
            offsets.push(end);
            end += tensor.bytes().next_multiple_of(DEFAULT_ALIGNMENT);
        }
        header.resize(header.len().next_multiple_of(DEFAULT_ALIGNMENT as usize), 0);
        let start = header.len() as u64;
        Self { header, offsets: offsets.iter().map(|offset| start + offset).collect(), file_size: start + end }
    }
}

trait Encode {
    fn encode(&self, bytes: &mut Vec<u8>);
}

macro_rules! encode_as {
    ($($type:ty => $stored:ty),*) => {$(
        impl Encode for $type {
            fn encode(&self, bytes: &mut Vec<u8>) {
                bytes.extend_from_slice(&(*self as $stored).to_le_bytes());
            }
        }
    )*};
}

encode_as!(u32 => u32, i32 => i32, f32 => f32, bool => u8, usize => u64, Kind => u32);

impl Encode for String {
    fn encode(&self, bytes: &mut Vec<u8>) {
        self.len().encode(bytes);
        bytes.extend_from_slice(self.as_bytes());
    }
}

//! A model in colibri's container: safetensors in which a matrix is flat bytes, with its scales in `NAME.qs`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use rufous_model::{Inventory, Role};
use serde_json::{Map, Value, json};

use crate::image::{Content, Image, POOL_WEIGHTS, Pools};
use crate::{Model, vocabulary, weights};

const GROUP: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Pooled {
    Codes { bits: usize },
    Scales { float_bits: u32 },
}

pub(crate) fn image(model: &Model, inventory: &Inventory) -> Image {
    // As safetensors' own writer orders them: floats first, and then by name.
    let (mut tensors, mut pools) = (BTreeMap::<_, (Vec<usize>, Content)>::new(), Pools::new());
    for weight in &inventory.weights {
        for (name, shape) in &weight.sources {
            let (false, &[rows, columns]) = (matches!(weight.role, Role::Router | Role::Vector), &shape[..]) else {
                tensors.insert(("F32", name.clone()), (shape.clone(), weights::floats(model, weight)));
                continue;
            };
            let is_int8 = weight.layer.is_none() || name.contains("indexer");
            let (bits, scales) = if is_int8 { (8, rows) } else { (4, rows * columns.div_ceil(GROUP)) };
            // The largest of a group of normal values is about 2.6 deviations out, and takes the largest code.
            let spread = ((1 << (bits - 1)) - 1) as f32 / 2.6;
            let (bytes, scale) = (rows * columns * bits / 8, weights::size(model, weight, columns) / spread);
            let codes = pools.draw(Pooled::Codes { bits }, bytes as u64, 64, move |random| {
                let mut code = || (spread * weights::normal(random).clamp(-2.6, 2.6)).round() as i8;
                let byte = |_| if is_int8 { code() as u8 } else { (code() + 8) as u8 | ((code() + 8) as u8) << 4 };
                (0..POOL_WEIGHTS).map(byte).collect()
            });
            tensors.insert(("U8", name.clone()), (vec![bytes], codes));
            let floats =
                pools.draw(Pooled::Scales { float_bits: scale.to_bits() }, 4 * scales as u64, 64, move |random| {
                    (0..POOL_WEIGHTS / 4).flat_map(|_| (scale * (0.8 + 0.4 * random.f32())).to_le_bytes()).collect()
                });
            tensors.insert(("F32", format!("{name}.qs")), (vec![scales], floats));
        }
    }

    let (mut table, mut contents, mut end) = (Map::new(), Vec::new(), 0);
    for ((dtype, name), (shape, content)) in tensors {
        let bytes = shape.iter().product::<usize>() as u64 * if dtype == "F32" { 4 } else { 1 };
        table.insert(name, json!({ "dtype": dtype, "shape": shape, "data_offsets": [end, end + bytes] }));
        contents.push((end, content));
        end += bytes;
    }
    let mut table = Value::Object(table).to_string().into_bytes();
    table.resize(table.len().next_multiple_of(8), b' ');
    let header = [&(table.len() as u64).to_le_bytes(), &*table].concat();
    contents.iter_mut().for_each(|(offset, _)| *offset += header.len() as u64);
    Image { size: header.len() as u64 + end, header, contents }
}

pub(crate) fn write(folder: &Path, config: &Value, image: &Image) -> Result<()> {
    let tokenizer = vocabulary::json(vocabulary::size(config)?);
    fs::create_dir_all(folder)?;
    fs::write(folder.join("config.json"), format!("{config:#}"))?;
    fs::write(folder.join("tokenizer.json"), tokenizer.to_string())?;
    fs::write(folder.join("chat_template.jinja"), vocabulary::TEMPLATE)?;
    image.write(&folder.join("out-00000.safetensors"))
}

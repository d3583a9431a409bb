//! A GGUF with Qwen3.6-35B-A3B's dimensions, Q4_K_M's mix of formats and random weights, in the GraniteMoE
//! architecture.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Mutex;

use fastrand::Rng;
use half::f16;
use rufous_kernels::Format;

pub const LAYERS: usize = 40;
const HIDDEN: usize = 2048;
const HEADS: usize = 16;
const KV_HEADS: usize = 2;
const HEAD_SIZE: usize = 256;
const EXPERTS: usize = 256;
const PER_TOKEN: usize = 8;
const WIDTH: usize = 512;
const VOCABULARY: usize = 248_320;

/// How much the router's rows differ in length, as the deviation of its logarithm. Longer rows are chosen more.
const SKEW: f32 = 0.25;

const ALIGNMENT: usize = 32;

struct Tensor {
    name: String,
    format: Format,
    /// Columns first.
    shape: Vec<usize>,
    /// The root mean square of its weights.
    size: f32,
}

/// Its product with a row has `gain` times the row's size.
fn matrix(name: String, format: Format, shape: &[usize], gain: f32) -> Tensor {
    Tensor { name, format, shape: shape.into(), size: gain / (shape[0] as f32).sqrt() }
}

fn norm(name: String) -> Tensor {
    Tensor { name, format: Format::F32, shape: vec![HIDDEN], size: 1.0 }
}

/// Blocks add little to the residual stream, so each token keeps to its own experts rather than all drifting together.
fn tensors(layers: usize) -> Vec<Tensor> {
    let mut tensors = vec![
        matrix("token_embd".into(), Format::Q4_K, &[HIDDEN, VOCABULARY], (HIDDEN as f32).sqrt()),
        norm("output_norm".into()),
        matrix("output".into(), Format::Q6_K, &[HIDDEN, VOCABULARY], 2.0),
    ];
    for layer in 0..layers {
        let name = |name| format!("blk.{layer}.{name}");
        let finer = if layer % 2 == 0 { Format::Q6_K } else { Format::Q4_K };
        tensors.extend([
            norm(name("attn_norm")),
            matrix(name("attn_q"), Format::Q4_K, &[HIDDEN, HEADS * HEAD_SIZE], 1.5),
            matrix(name("attn_k"), Format::Q4_K, &[HIDDEN, KV_HEADS * HEAD_SIZE], 1.0),
            matrix(name("attn_v"), finer, &[HIDDEN, KV_HEADS * HEAD_SIZE], 1.0),
            matrix(name("attn_output"), Format::Q4_K, &[HEADS * HEAD_SIZE, HIDDEN], 0.2),
            norm(name("ffn_norm")),
            matrix(name("ffn_gate_inp"), Format::F32, &[HIDDEN, EXPERTS], 1.0),
            matrix(name("ffn_gate_exps"), Format::Q4_K, &[HIDDEN, WIDTH, EXPERTS], 1.0),
            matrix(name("ffn_up_exps"), Format::Q4_K, &[HIDDEN, WIDTH, EXPERTS], 1.0),
            matrix(name("ffn_down_exps"), finer, &[WIDTH, HIDDEN, EXPERTS], 0.4),
        ]);
    }
    tensors
}

impl Tensor {
    fn bytes(&self) -> usize {
        self.format.row_bytes(self.shape.iter().product())
    }

    fn fill(&self, random: &mut Rng, bytes: &mut [u8]) {
        random.fill(bytes);
        let unit = |size_of_codes: f32| f16::from_f32(self.size / size_of_codes);
        match self.format {
            // With minima equal to the scales and a unit 7.5 times theirs, the weights average zero.
            Format::Q4_K => {
                let units = [unit(168.0), f16::from_f32(7.5 * unit(168.0).to_f32())].map(f16::to_le_bytes);
                for block in bytes.chunks_exact_mut(Format::Q4_K.block_bytes()) {
                    block[..4].copy_from_slice(units.as_flattened());
                    block.copy_within(4..8, 8);
                    block[12..16].iter_mut().for_each(|nibbles| *nibbles = (*nibbles & 15) * 17);
                }
            }
            Format::Q6_K => {
                let unit = unit(1367.0).to_le_bytes();
                bytes
                    .chunks_exact_mut(Format::Q6_K.block_bytes())
                    .for_each(|block| block[208..].copy_from_slice(&unit));
            }
            _ if self.shape.len() == 1 => bytes.as_chunks_mut().0.fill(self.size.to_le_bytes()),
            _ => {
                for row in bytes.as_chunks_mut().0.chunks_mut(self.shape[0]) {
                    let size = self.size * (SKEW * normal(random)).exp();
                    row.fill_with(|| (size * normal(random)).to_le_bytes());
                }
            }
        }
    }
}

/// Close enough to a standard normal variable.
fn normal(random: &mut Rng) -> f32 {
    2.0 * (random.f32() + random.f32() + random.f32() - 1.5)
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

/// The header, and where each tensor starts in the file.
fn header(layers: usize, tensors: &[Tensor]) -> (Vec<u8>, Vec<usize>) {
    let integer = |value: usize| [4, value as u32].map(u32::to_le_bytes).concat();
    let float = |value: f32| [6, value.to_bits()].map(u32::to_le_bytes).concat();
    let settings = [
        ("general.architecture", [&8u32.to_le_bytes(), &*string("granitemoe")].concat()),
        ("granitemoe.block_count", integer(layers)),
        ("granitemoe.context_length", integer(32_768)),
        ("granitemoe.embedding_length", integer(HIDDEN)),
        ("granitemoe.feed_forward_length", integer(WIDTH)),
        ("granitemoe.expert_count", integer(EXPERTS)),
        ("granitemoe.expert_used_count", integer(PER_TOKEN)),
        ("granitemoe.attention.head_count", integer(HEADS)),
        ("granitemoe.attention.head_count_kv", integer(KV_HEADS)),
        ("granitemoe.attention.key_length", integer(HEAD_SIZE)),
        ("granitemoe.attention.layer_norm_rms_epsilon", float(1e-6)),
        ("granitemoe.rope.freq_base", float(1e7)),
    ];
    let mut header = b"GGUF\x03\0\0\0".to_vec();
    header.extend([tensors.len(), settings.len()].map(|count| (count as u64).to_le_bytes()).as_flattened());
    header.extend(settings.into_iter().flat_map(|(key, value)| [string(key), value].concat()));
    let (mut offsets, mut end) = (Vec::new(), 0);
    for tensor in tensors {
        header.extend(string(&format!("{}.weight", tensor.name)));
        header.extend((tensor.shape.len() as u32).to_le_bytes());
        header.extend(tensor.shape.iter().flat_map(|&size| (size as u64).to_le_bytes()));
        header.extend(tensor.format.gguf_id().to_le_bytes());
        header.extend((end as u64).to_le_bytes());
        offsets.push(end);
        end += tensor.bytes().next_multiple_of(ALIGNMENT);
    }
    header.resize(header.len().next_multiple_of(ALIGNMENT), 0);
    offsets.iter_mut().for_each(|offset| *offset += header.len());
    (header, offsets)
}

/// Writes the same file whatever the number of `threads`.
pub fn generate(path: &Path, layers: usize, threads: usize) -> io::Result<()> {
    let tensors = tensors(layers);
    let (header, offsets) = header(layers, &tensors);
    std::fs::write(path, header)?;
    let queue = Mutex::new(tensors.iter().zip(offsets));
    let next = || queue.lock().ok()?.next();
    let write = || {
        let (mut file, mut bytes) = (File::options().write(true).open(path)?, Vec::new());
        while let Some((tensor, offset)) = next() {
            bytes.resize(tensor.bytes(), 0);
            tensor.fill(&mut Rng::with_seed(offset as u64), &mut bytes);
            file.seek(SeekFrom::Start(offset as u64))?;
            file.write_all(&bytes)?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let writers: Vec<_> = (0..threads).map(|_| scope.spawn(write)).collect();
        writers.into_iter().try_for_each(|writer| writer.join().expect("a writer does not panic"))
    })
}

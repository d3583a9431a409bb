//! MLPs, and experts in each of the ways that they are stored.

use rufous_checkpoint::Quantization;
use rufous_kernels::Activation;
use rufous_store::Part;

use super::settings::MAX_WIDTH;
use super::tensors::Found;
use super::{Builder, Result};
use crate::family::{Names, Role};
use crate::{Experts, FeedForward, Mlp, Norm, Router, Routing};

pub const FEED_FORWARD_NORM: Names = ["ffn_norm", "post_attention_layernorm"];
pub const MLP_WIDTH: Names = ["feed_forward_length", "intermediate_size"];
pub const EXPERT_WIDTH: Names = ["expert_feed_forward_length", "moe_intermediate_size"];
pub const EXPERT_COUNT: Names = ["expert_count", "num_experts|num_local_experts|n_routed_experts"];

/// In all layers together: several times as many as the largest published model has.
const MAX_EXPERTS: usize = 1 << 18;
const MATRICES: [&str; 3] = ["gate", "up", "down"];

/// How a layer's experts are stored. In a name, `*` stands for one of the words beside it.
#[derive(Clone, Copy)]
pub enum Layout {
    /// Each expert, whose number takes the place of `#`, has its own three tensors.
    Separate(&'static str, [&'static str; 3]),
    /// Each of three tensors holds one matrix of every expert.
    Stacked(&'static str),
    /// As stacked, but each expert's gate and up are in one tensor, the gate first.
    Fused(&'static str, [&'static str; 2]),
    /// As fused, but the rows of gate and up alternate. Unless they are quantised, all matrices are transposed.
    Alternating(&'static str),
}

impl Layout {
    pub const GATE_UP_DOWN: [&str; 2] = ["gate_up", "down"];
    /// What transformers holds in memory, and saves if it is told to.
    pub const FUSED: Self = Self::Fused("mlp.experts.*_proj", Self::GATE_UP_DOWN);
    const GGUF: &[Self] = &[
        Self::Stacked("ffn_*_exps.weight"),
        Self::Fused("ffn_*_exps.weight", Self::GATE_UP_DOWN),
        // Mixtral's first GGUFs.
        Self::Separate("ffn_*.#.weight", MATRICES),
    ];

    /// The name of the tensor that has the first expert's gate, by which the layout is known.
    fn first_name(self) -> String {
        match self {
            Self::Separate(name, [gate, ..]) | Self::Fused(name, [gate, _]) => {
                name.replace('*', gate).replace('#', "0")
            }
            Self::Stacked(name) => name.replace('*', MATRICES[0]),
            Self::Alternating(name) => name.replace('*', Self::GATE_UP_DOWN[0]),
        }
    }
}

/// Where a family keeps its experts.
#[derive(Clone, Copy)]
pub struct Mixture {
    /// transformers' name for the router.
    pub router: &'static str,
    /// The setting that gives an expert's width.
    pub width: Names<'static>,
    /// Those of safetensors, the usual one first.
    pub layouts: &'static [Layout],
}

impl Mixture {
    pub const USUAL: Self = Self {
        router: "mlp.gate",
        width: EXPERT_WIDTH,
        layouts: &[
            Layout::Separate("mlp.experts.#.*_proj.weight", MATRICES),
            Layout::FUSED,
            Layout::Stacked("mlp.switch_mlp.*_proj.weight"),
        ],
    };
}

impl From<Experts> for FeedForward {
    fn from(experts: Experts) -> Self {
        Self { experts: Some(experts), ..Self::default() }
    }
}

impl Experts {
    pub(in crate::family) fn beside(self, shared_expert: Mlp) -> FeedForward {
        FeedForward { mlp: Some(shared_expert), ..self.into() }
    }
}

impl Builder<'_> {
    /// An MLP and nothing else.
    pub fn dense(&mut self, norm: Norm) -> Result<FeedForward> {
        Ok(FeedForward { mlp: Some(self.dense_mlp(norm)?), ..FeedForward::default() })
    }

    pub fn dense_mlp(&mut self, norm: Norm) -> Result<Mlp> {
        let width = self.settings.count(MLP_WIDTH, MAX_WIDTH)?;
        self.mlp(norm, ["ffn_*", "mlp.*_proj"], width)
    }

    /// In the names of `modules`, `*` stands for `gate`, `up` or `down`.
    pub fn mlp(&mut self, norm: Norm, modules: Names, width: usize) -> Result<Mlp> {
        let hidden = self.hidden;
        let mut matrix = |word: &str, rows, columns| {
            let [gguf, transformers] = modules.map(|module| module.replace('*', word));
            self.matrix([&gguf, &transformers], rows, columns)
        };
        Ok(Mlp {
            norm,
            gate: matrix("gate", width, hidden)?,
            up: matrix("up", width, hidden)?,
            down: matrix("down", hidden, width)?,
            activation: Activation::Silu,
            output_gate: None,
            output_norm: None,
            residual_scale: 1.0,
        })
    }

    /// Experts that are weighted by the softmax of the chosen ones' logits.
    pub fn experts(&mut self, norm: Norm, mixture: Mixture) -> Result<Experts> {
        let count = self.expert_count()?;
        let per_token = self.settings.count(["expert_used_count", "num_experts_per_tok|top_k_experts"], count)?;
        let (width, hidden) = (self.settings.count(mixture.width, MAX_WIDTH)?, self.hidden);
        let logits = self.matrix_for(Role::Router, ["ffn_gate_inp", mixture.router], count, hidden)?.into();

        let layouts = if self.is_gguf() { Layout::GGUF } else { mixture.layouts };
        let layout = layouts.iter().find(|layout| self.has([&layout.first_name(); 2].map(String::as_str), ""));
        let shapes = [[count, width, hidden], [count, width, hidden], [count, hidden, width]];
        let mut stacks = Vec::new();
        for (matrix, shape) in shapes.into_iter().enumerate() {
            let found = self.find_experts(*layout.unwrap_or(&layouts[0]), matrix, shape)?;
            stacks.push(self.list(Role::Expert, &format!("ffn_{}_exps.weight", MATRICES[matrix]), &shape, found)?);
        }
        self.experts.push((0..count).map(|expert| std::array::from_fn(|matrix| stacks[matrix][expert])).collect());

        let routing = Routing::Softmax { renormalized: true };
        Ok(Experts {
            norm,
            router: Router { norm: None, logits, per_token, routing, scale: 1.0, expert_scales: None },
            bank: self.experts.len() - 1,
            activation: Activation::Silu,
            biases: None,
            output_norm: None,
            residual_scale: 1.0,
        })
    }

    pub fn expert_count(&mut self) -> Result<usize> {
        self.settings.count(EXPERT_COUNT, MAX_EXPERTS / self.settings.layers)
    }

    /// One of the three matrices, for every expert.
    fn find_experts(&mut self, layout: Layout, matrix: usize, [count, rows, columns]: [usize; 3]) -> Result<Found> {
        let (fused_word, fused_rows) = if matrix < 2 { (0, 2 * rows) } else { (1, rows) };
        match layout {
            Layout::Separate(name, words) => {
                let (name, mut all) = (name.replace('*', words[matrix]), Found::default());
                for expert in 0..count {
                    let one = self.find([name.replace('#', &expert.to_string()).as_str(); 2], "", &[rows, columns])?;
                    all.sources.extend(one.sources);
                    all.parts.extend(one.parts);
                }
                Ok(all)
            }
            Layout::Stacked(name) => {
                let whole =
                    self.find([name.replace('*', MATRICES[matrix]).as_str(); 2], "", &[count, rows, columns])?;
                Ok(whole.cut(count, |part| part))
            }
            Layout::Fused(name, words) => {
                let (name, first) = (name.replace('*', words[fused_word]), matrix % 2 * rows);
                let whole = self.find([name.as_str(); 2], "", &[count, fused_rows, columns])?;
                Ok(whole.cut(count, |part| part.rows(first..first + rows)))
            }
            Layout::Alternating(name) => {
                let name = name.replace('*', Layout::GATE_UP_DOWN[fused_word]);
                let (names, own) =
                    ([name.as_str(); 2], |part: Part| if matrix < 2 { part.alternate_rows(matrix) } else { part });
                Ok(match self.is_unquantized(names) {
                    true => {
                        self.find(names, "", &[count, columns, fused_rows])?.cut(count, |part| own(part.transposed()))
                    }
                    false => self.find(names, "", &[count, fused_rows, columns])?.cut(count, own),
                })
            }
        }
    }

    fn is_unquantized(&self, names: Names) -> bool {
        match self.is_only_config() {
            true => self.checkpoint.storage.quantization == Quantization::None,
            false => self.checkpoint.tensors.contains_key(&self.stored_name(names, "")),
        }
    }
}

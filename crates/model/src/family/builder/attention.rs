//! Grouped-query attention, as most families have it.

use rufous_kernels::Heads;

use super::settings::{MAX_CONTEXT, MAX_HEADS};
use super::{Builder, Result};
use crate::family::Names;
use crate::{Attention, Norm, RopeId};

pub const ATTENTION_NORM: Names = ["attn_norm", "input_layernorm"];
pub const ATTENTION_OUTPUT: Names = ["attn_output", "self_attn.o_proj"];
pub const HEAD_COUNT: Names = ["attention.head_count", "num_attention_heads"];

/// How a layer's projections differ from the plain ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Projections {
    Plain,
    GatedQueries,
    KeysAsValues,
}

impl Builder<'_> {
    /// Attention that rotates whole heads, pairing each half with the other.
    pub fn plain_attention(&mut self) -> Result<Attention> {
        let heads = self.heads()?;
        let rope = self.rope(heads.size, false)?;
        self.attention(heads, rope, Projections::Plain)
    }

    pub fn heads(&mut self) -> Result<Heads> {
        let heads =
            self.heads_from(["attention.head_count_kv", "num_key_value_heads"], ["attention.key_length", "head_dim"])?;
        self.settings.only(["attention.value_length", ""], heads.size)?;
        Ok(heads)
    }

    pub fn heads_from(&mut self, key_value_count: Names, size: Names) -> Result<Heads> {
        let queries = self.settings.count(HEAD_COUNT, MAX_HEADS)?;
        let key_values = self.settings.count_or(key_value_count, MAX_HEADS, queries)?;
        if !queries.is_multiple_of(key_values) {
            let reason = format!("{queries} heads cannot be shared among {key_values} KV heads");
            return Err(self.settings.invalid(key_value_count, reason));
        }
        let found = self.settings.count_or(size, super::MAX_WIDTH, self.hidden / queries)?;
        Ok(Heads { queries, key_values, size: self.settings.require_multiple(size, found, 16, Heads::MAX_SIZE)? })
    }

    pub fn attention(&mut self, heads: Heads, rope: RopeId, projections: Projections) -> Result<Attention> {
        const QUERY: Names = ["attn_q", "self_attn.q_proj"];
        let (hidden, gated) = (self.hidden, projections == Projections::GatedQueries);
        let (queries, keys) = (heads.queries * heads.size, heads.key_values * heads.size);
        let biased = self.is_biased(QUERY, "qkv_bias|attention_bias")?;
        let output_biased = self.is_biased(ATTENTION_OUTPUT, "attention_bias")?;

        let norm = self.norm(ATTENTION_NORM)?;
        let query = self.linear(QUERY, if gated { 2 * queries } else { queries }, hidden, biased)?;
        let key = self.linear(["attn_k", "self_attn.k_proj"], keys, hidden, biased)?;
        let value = match projections {
            Projections::KeysAsValues => key,
            _ => self.linear(["attn_v", "self_attn.v_proj"], keys, hidden, biased)?,
        };
        Ok(Attention {
            norm,
            query,
            key,
            value,
            head_norms: [None; 3],
            rope,
            heads,
            score_scale: (heads.size as f64).sqrt().recip() as f32,
            window: None,
            sinks: None,
            gated,
            output: self.linear(ATTENTION_OUTPUT, hidden, queries, output_biased)?,
            output_norm: None,
            residual_scale: 1.0,
        })
    }

    /// Norms of these widths for queries and keys, and none for values.
    pub fn query_and_key_norms(&mut self, [query, key]: [usize; 2]) -> Result<[Option<Norm>; 3]> {
        Ok([
            Some(self.norm_as(self.norm_kind, ["attn_q_norm", "self_attn.q_norm"], query)?),
            Some(self.norm_as(self.norm_kind, ["attn_k_norm", "self_attn.k_norm"], key)?),
            None,
        ])
    }

    /// The sliding window, unless it is too long ever to matter.
    pub fn window(&mut self) -> Result<Option<usize>> {
        const WINDOW: Names = ["attention.sliding_window", "sliding_window"];
        match self.settings.get(WINDOW)? {
            None | Some(0) => Ok(None),
            Some::<usize>(_) => {
                Ok(Some(self.settings.count(WINDOW, MAX_CONTEXT)?).filter(|&window| window < self.context))
            }
        }
    }
}

//! A layer's MLP and experts.

use rufous_model::{Decoder, Error, Experts, FeedForward, Linear, Mlp, Norm};

use super::dense::Dense;
use super::experts::ExpertsBlock;
use super::sum::{Sum, Term, Terms};
use super::{Builder, Pass};
use crate::cache::Cache;
use crate::place::Place;
use crate::product::Finish;
use crate::scratch::Scratch;

pub(crate) struct FeedForwardBlock {
    /// The router, and the MLP's first matrices unless they have a norm of their own and are `apart`.
    front: Dense,
    apart: Option<Dense>,
    down: Option<Dense>,
    experts: Option<ExpertsBlock>,
    /// A plain MLP needs none.
    sum: Option<Sum>,
}

fn router_norm(block: &Experts) -> Norm {
    block.router.norm.unwrap_or(block.norm)
}

fn is_apart(block: &FeedForward) -> bool {
    block.mlp.zip(block.experts).is_some_and(|(mlp, experts)| mlp.norm != router_norm(&experts))
}

/// Where the router's logits, the MLP's output gate and its hidden activations are.
fn places(decoder: &Decoder, block: &FeedForward) -> [Place; 3] {
    let router = block.experts.map(|experts| experts.router.logits.matrix);
    let (gate, hidden) = (block.mlp.and_then(|mlp| mlp.output_gate), block.mlp.map(|mlp| mlp.gate));
    if !is_apart(block) {
        return Place::of_results(decoder, [router, gate, hidden]);
    }
    let ([logits], [gate, hidden]) = (Place::of_results(decoder, [router]), Place::of_results(decoder, [gate, hidden]));
    [logits, gate, hidden]
}

/// An MLP's first matrices, behind a `router` that shares its norm.
fn opening(builder: &mut Builder, mlp: &Mlp, router: Option<Linear>) -> Result<Dense, Error> {
    let layers = router.into_iter().chain(mlp.output_gate.into_iter().chain([mlp.gate, mlp.up]).map(Linear::from));
    let name = if router.is_some() { "router, gate and up" } else { "gate and up" };
    Dense::new(builder, name, layers, builder.stream(mlp.norm), Finish::gated(mlp.activation))
}

impl FeedForwardBlock {
    pub fn scratch(decoder: &Decoder, block: &FeedForward, rows: usize) -> Scratch<usize> {
        let [logits, _, hidden] = places(decoder, block).map(|place| place.bytes(rows));
        // The layer before guesses this one's experts in `inner`.
        let own = Scratch { projected: logits.max(hidden), inner: logits, ..Scratch::default() };
        block.experts.map_or(own, |experts| own.covering(ExpertsBlock::scratch(decoder, &experts, rows)))
    }

    pub fn new(builder: &mut Builder, block: &FeedForward) -> Result<Self, Error> {
        let [logits, gate, hidden] = places(builder.decoder, block);
        let (together, apart) = if is_apart(block) { (None, block.mlp) } else { (block.mlp, None) };
        let front = match (together, block.experts) {
            (Some(mlp), experts) => opening(builder, &mlp, experts.map(|experts| experts.router.logits))?,
            (None, experts) => {
                let experts = experts.expect("a layer has an MLP or experts");
                let input = builder.stream(router_norm(&experts));
                Dense::new(builder, "router", [experts.router.logits], input, Finish::STORED)?
            }
        };
        let term = |norm, scale| Term { norm, scale };
        let terms = Terms {
            dense: block.mlp.map(|mlp| term(mlp.output_norm, mlp.residual_scale)),
            gate: block.mlp.and_then(|mlp| mlp.output_gate).map(|_| gate),
            experts: block.experts.map(|it| (term(it.output_norm, it.residual_scale), it.router.per_token)),
            norm: block.output_norm,
            stream_scale: block.stream_scale,
        };
        let (finish, sum) = match terms {
            Terms {
                dense: Some(Term { norm: None, scale }),
                gate: None,
                experts: None,
                norm: None,
                stream_scale: None,
            } => (Finish::added(scale), None),
            _ => (Finish::STORED, Some(Sum::new(builder, terms))),
        };
        Ok(Self {
            front,
            apart: apart.map(|mlp| opening(builder, &mlp, None)).transpose()?,
            down: block.mlp.map(|mlp| Dense::new(builder, "down", [mlp.down], hidden, finish)).transpose()?,
            experts: block.experts.map(|experts| ExpertsBlock::new(builder, &experts, logits)),
            sum,
        })
    }

    /// `next` is the following layer's block, whose experts may be fetched early.
    pub fn record(&self, pass: &mut Pass, cache: &mut Cache, next: Option<&Self>) -> Result<(), Error> {
        self.front.record(pass, &pass.scratch.residual, &pass.scratch.projected);
        match &self.experts {
            None => self.transform(pass),
            Some(experts) => {
                let next = next.and_then(|next| Some((&next.front, next.experts.as_ref()?)));
                let demand = experts.choose(pass, cache, next)?;
                // The device works on the MLP while the first experts are on their way.
                self.transform(pass);
                experts.compute(pass, cache, demand)?;
            }
        }
        if let Some(sum) = &self.sum {
            sum.record(pass);
        }
        Ok(())
    }

    fn transform(&self, pass: &mut Pass) {
        let scratch = pass.scratch;
        if let Some(apart) = &self.apart {
            apart.record(pass, &scratch.residual, &scratch.projected);
        }
        if let Some(down) = &self.down {
            down.record(pass, &scratch.projected, if self.sum.is_some() { &scratch.output } else { &scratch.residual });
        }
    }
}

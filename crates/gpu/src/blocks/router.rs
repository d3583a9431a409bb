//! From a router's logits to each row's experts.

use rufous_model::{Router, Routing};

use crate::kernel::{Library, Source, Step, shader};
use crate::place::Place;
use crate::vectors::Vectors;

/// An expert, and the bits of its weight.
pub(crate) type Choice = [u32; 2];

/// The step that chooses among `experts` by their `logits`.
pub(crate) fn choosing(
    library: &mut Library,
    vectors: Vectors,
    router: &Router,
    experts: usize,
    logits: Place,
) -> Step {
    let source = (Source::default().with(shader!("routing/choose")))
        .size("EXPERTS", experts)
        .size("PER_TOKEN", router.per_token)
        .place("LOGITS", logits)
        .float("SCALE", router.scale);
    let (vectors, by_logit) =
        (vectors.with("EXPERT_SCALES", router.expert_scales), source.clone().with(shader!("routing/logits")));
    let (source, vectors) = match router.routing {
        Routing::Softmax { renormalized } => {
            (by_logit.with(shader!("routing/softmax")).flag("RENORMALIZED", renormalized), vectors)
        }
        Routing::SparseMixer { margin } => {
            (by_logit.with(shader!("routing/sparse_mixer")).float("MARGIN", margin), vectors)
        }
        Routing::Sigmoid { bias, groups, open_groups, renormalized } => {
            let source = source.with(shader!("routing/sigmoid")).flag("RENORMALIZED", renormalized);
            (source.size("GROUPS", groups).size("OPEN_GROUPS", open_groups), vectors.with("BIAS", bias))
        }
    };
    library.step("choose experts", source, &vectors)
}

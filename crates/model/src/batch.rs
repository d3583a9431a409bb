use rufous_kernels::{PAGE_TOKENS, Position};

/// New tokens of several sequences, one row each.
#[derive(Debug, Default)]
pub struct Batch {
    pub tokens: Vec<u32>,
    pub positions: Vec<Position>,
    /// Each sequence's state pages and token pages, one sequence after another.
    pub page_table: Vec<u32>,
    /// The rows whose logits are wanted, in order.
    pub outputs: Vec<u32>,
}

impl Batch {
    pub fn clear(&mut self) {
        self.tokens.clear();
        self.positions.clear();
        self.page_table.clear();
        self.outputs.clear();
    }

    pub fn rows(&self) -> usize {
        self.tokens.len()
    }

    /// Adds a sequence's `tokens`, which follow the `start` tokens already in its `state` and `pages`, and asks for the
    /// logits after the last `outputs` of them.
    pub fn push(&mut self, tokens: &[u32], start: usize, state: &[u32], pages: &[u32], outputs: usize) {
        let (end, first_page) = (start + tokens.len(), self.page_table.len() as u32);
        self.tokens.extend(tokens);
        self.positions.extend((start..end).map(|index| Position { index: index as u32, first_page, sure: end as u32 }));
        self.page_table.extend(state.iter().chain(&pages[..end.div_ceil(PAGE_TOKENS)]));
        self.outputs.extend((self.rows() - outputs) as u32..self.rows() as u32);
    }

    /// Marks the tokens from `sure` on of the sequence pushed last as guesses, of which a later pass may take back any.
    /// There may be [`Decoder::most_guesses`](crate::Decoder::most_guesses) of them.
    pub fn doubt(&mut self, sure: usize) {
        let last = self.positions.chunk_by_mut(|a, b| a.first_page == b.first_page).next_back();
        last.into_iter().flatten().for_each(|position| position.sure = sure as u32);
    }
}

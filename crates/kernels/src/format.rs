/// How a tensor's weights are encoded. The names are GGUF's.
#[allow(non_camel_case_types)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format { F32, F16, BF16, Q4_0, Q8_0, Q4_K, Q5_K, Q6_K }

impl Format {
    pub const ALL: &[Format] = &[Self::F32, Self::F16, Self::BF16, Self::Q4_0, Self::Q8_0, Self::Q4_K, Self::Q5_K, Self::Q6_K];
    fn facts(self) -> (u32, usize, usize) {
        match self {
            Self::F32 => (0, 1, 4), Self::F16 => (1, 1, 2), Self::BF16 => (30, 1, 2), Self::Q4_0 => (2, 32, 18), Self::Q8_0 => (8, 32, 34),
            Self::Q4_K => (12, 256, 144), Self::Q5_K => (13, 256, 176), Self::Q6_K => (14, 256, 210),
        }
    }
    pub fn from_gguf_id(id: u32) -> Option<Self> { Self::ALL.iter().copied().find(|format| format.gguf_id() == id) }
    pub fn gguf_id(self) -> u32 { self.facts().0 }
    pub fn block_weights(self) -> usize { self.facts().1 }
    pub fn block_bytes(self) -> usize { self.facts().2 }
    pub fn row_bytes(self, columns: usize) -> usize { columns / self.block_weights() * self.block_bytes() }
}

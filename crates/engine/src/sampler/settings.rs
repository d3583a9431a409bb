/// How tokens are chosen. The default is greedy, without penalties.
#[derive(Clone, Debug, PartialEq)]
pub struct Sampling {
    /// Zero always picks the likeliest token.
    pub temperature: f32,
    /// Keeps this many of the likeliest tokens; zero keeps all.
    pub top_k: usize,
    /// Keeps the fewest tokens whose probabilities add up to this.
    pub top_p: f32,
    /// Drops tokens whose probability is below this share of the likeliest one's.
    pub min_p: f32,
    pub seed: u64,
    /// Divides the positive logits of recent tokens, prompt included, and multiplies the negative ones.
    pub repetition_penalty: f32,
    /// Subtracted from the logit of every token generated so far.
    pub presence_penalty: f32,
    /// Subtracted once for each time a token has been generated.
    pub frequency_penalty: f32,
    /// How many tokens count as recent for the repetition penalty.
    pub penalty_window: usize,
}

impl Default for Sampling {
    fn default() -> Self {
        Self {
            temperature: 0.0,
            top_k: 0,
            top_p: 1.0,
            min_p: 0.0,
            seed: 0,
            repetition_penalty: 1.0,
            presence_penalty: 0.0,
            frequency_penalty: 0.0,
            penalty_window: 64,
        }
    }
}

impl Sampling {
    /// Names the first setting that is out of range.
    pub fn validate(&self) -> Result<(), String> {
        let rules = [
            ("temperature", self.temperature, 0.0..=f32::MAX, "0 or more"),
            ("top_p", self.top_p, 0.0..=1.0, "from 0 to 1"),
            ("min_p", self.min_p, 0.0..=1.0, "from 0 to 1"),
            ("repetition_penalty", self.repetition_penalty, f32::MIN_POSITIVE..=f32::MAX, "above 0"),
            ("presence_penalty", self.presence_penalty, -2.0..=2.0, "from -2 to 2"),
            ("frequency_penalty", self.frequency_penalty, -2.0..=2.0, "from -2 to 2"),
        ];
        match rules.into_iter().find(|(_, value, range, _)| !range.contains(value)) {
            Some((name, value, _, expected)) => Err(format!("{name} must be {expected}, not {value}")),
            None => Ok(()),
        }
    }
}

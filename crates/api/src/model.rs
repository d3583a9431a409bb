use std::path::Path;
use std::sync::{Arc, Once};

use rufous_chat::{Chat, Detokenizer, Grammar, Reader, Tokenizer, Turn};
use rufous_checkpoint::{Checkpoint, SamplingDefaults};
use rufous_engine::{Constraint, Engine, Request};

use crate::claim::Claims;
use crate::prompt::Source;
use crate::{Claim, Error, Generation, Options, Plan, Prompt, Settings, Status};

/// An open model. Dropping it stops its threads and records which experts to load first next time.
pub struct Model {
    pub(crate) engine: Engine,
    pub(crate) tokenizer: Arc<Tokenizer>,
    /// A model's broken template is reported on use, since raw prompts do not need it.
    chat: Option<Result<Chat, rufous_chat::Error>>,
    /// Grammars get their memory when the first is needed.
    room_for_grammars: Once,
    claims: Claims,
    sampling: SamplingDefaults,
}

impl Model {
    /// Opens a GGUF file or a folder of safetensors. [`hub::resolve`](crate::hub::resolve) finds one by name.
    pub fn open(path: impl AsRef<Path>, options: Options) -> Result<Self, Error> {
        let mut checkpoint = Checkpoint::open(path.as_ref())?;
        let early = Engine::open_early(&checkpoint, &options);
        // Otherwise the engine budgets the memory that is left, so the text side is built, and its sources freed, first.
        let text = std::mem::take(&mut checkpoint.text);
        let tokenizer = Arc::new(Tokenizer::new(&text).or_else(|error| {
            // An unknown architecture often has an unknown tokenizer too, and is the better thing to hear of.
            rufous_model::check_supported(&checkpoint)?;
            Err(Error::from(error))
        })?);
        let chat = match &options.chat_template {
            Some(template) => Some(Ok(Chat::new(template, tokenizer.clone())?)),
            None => text.chat_template.as_deref().map(|template| Chat::new(template, tokenizer.clone())),
        };
        drop(text);
        let engine = early.unwrap_or_else(|| Engine::open(&checkpoint, options))?;
        Ok(Self {
            engine,
            tokenizer,
            chat,
            room_for_grammars: Once::new(),
            claims: Claims::default(),
            sampling: checkpoint.sampling,
        })
    }

    /// The budget, context and threads that were settled on.
    pub fn plan(&self) -> &Plan {
        self.engine.plan()
    }

    /// False while the model, or as much of it as fits, is still being read into memory. Requests are served meanwhile.
    pub fn is_ready(&self) -> bool {
        self.engine.is_ready()
    }

    /// What the model is doing and has done. It never waits for a step.
    pub fn status(&self) -> Status {
        self.engine.status()
    }

    /// Where each expert is, and where memory and time go. Like the status, it never waits for a step.
    pub fn activity(&self) -> crate::measure::Activity {
        self.engine.activity()
    }

    /// Makes room in the budget for `bytes` that the caller is about to allocate for a request, by evicting experts
    /// and cached prompts. If memory is full, this waits for the end of the engine's step.
    pub fn claim(&self, bytes: u64) -> Result<Claim, Error> {
        self.claims.claim(&self.engine, bytes)
    }

    /// Where the time has gone since the model was opened.
    pub fn profile(&self) -> Result<crate::measure::Profile, Error> {
        Ok(self.engine.profile()?)
    }

    /// Whether the model can hold a conversation. Without a template it can only continue text.
    pub fn has_chat_template(&self) -> bool {
        self.chat.is_some()
    }

    pub(crate) fn chat(&self) -> Result<&Chat, Error> {
        Ok(self.chat.as_ref().ok_or(Error::NoChatTemplate)?.as_ref().map_err(Clone::clone)?)
    }

    /// The bytes that a token stands for, which may be only part of a character.
    pub fn token_bytes(&self, token: u32) -> Vec<u8> {
        self.tokenizer.token_bytes(token)
    }

    /// The text that each token adds, control tokens included. A character belongs to the token that completes it.
    pub fn detokenize(&self, tokens: &[u32]) -> Vec<String> {
        let mut text = Detokenizer::default();
        let mut pieces: Vec<String> = tokens.iter().map(|token| text.push(&self.token_bytes(*token))).collect();
        if let Some(last) = pieces.last_mut() {
            *last += &text.finish();
        }
        pieces
    }

    /// Starts an answer, which is computed in the background while the caller reads it.
    pub fn generate(&self, prompt: Prompt, settings: &Settings) -> Result<Generation, Error> {
        let (request, reader) = match self.source_of(prompt)? {
            Source::Tokens(prompt) => {
                (Request { prompt, ..Request::default() }, Reader::plain(self.tokenizer.clone(), settings.stop.clone()))
            }
            Source::Conversation(conversation) => {
                let chat = self.chat()?;
                let turn = chat.turn(&conversation)?;
                let prompt = self.tokenize_turn(&turn)?;
                let constraint = self.constraint(chat, &turn)?;
                let preamble = if self.engine.takes_snapshots() { turn.preamble(&prompt) } else { 0 };
                let request = Request { preamble, prompt, constraint, ..Request::default() };
                (request, turn.reader(settings.stop.clone()))
            }
        };
        let prompt_tokens = request.prompt.len();
        // Nothing but a stop token can follow a grammar's end.
        let is_endless = settings.ignore_eos && request.constraint.is_none();
        let events = self.engine.submit(Request {
            max_tokens: settings.max_tokens,
            sampling: settings.sampling(&self.sampling),
            stop_tokens: if is_endless { Vec::new() } else { self.tokenizer.stop_tokens().to_vec() },
            logprobs: settings.logprobs,
            score_from: settings.score_from,
            ..request
        })?;
        Ok(Generation::new(events, reader, prompt_tokens))
    }

    fn constraint(&self, chat: &Chat, turn: &Turn) -> Result<Option<Box<dyn Constraint>>, Error> {
        let Some(bytes) = turn.grammar_bytes() else { return Ok(None) };
        if cfg!(not(feature = "grammars")) {
            let reason =
                "this build has no grammars, so it cannot enforce an output format, a strict tool or a tool choice";
            return Err(Error::InvalidRequest(reason.into()));
        }
        self.room_for_grammars.call_once(|| self.engine.set_aside(chat.table_bytes()));
        let room = self.claim(bytes)?;
        Ok(turn.grammar()?.map(|grammar| Box::new(Enforced { grammar, _room: room }) as _))
    }
}

/// A grammar as the engine's sampler sees it.
struct Enforced {
    grammar: Grammar,
    _room: Claim,
}

impl Constraint for Enforced {
    fn mask(&mut self) -> Result<&[u32], String> {
        self.grammar.mask()
    }

    fn advance(&mut self, token: u32) -> Result<(), String> {
        self.grammar.advance(token)
    }

    fn forced_tokens(&mut self) -> Vec<u32> {
        self.grammar.forced_tokens()
    }
}

#[cfg(test)]
pub(crate) fn tiny() -> Model {
    let options = Options { threads: Some(1), device: crate::Device::Cpu, home: None, ..Options::default() };
    Model::open(concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/granitemoe.gguf"), options).unwrap()
}

use std::path::Path;
use std::sync::Arc;

use rufous_chat::{ChatTemplate, Detokenizer, Tokenizer};
use rufous_checkpoint::{Checkpoint, SamplingDefaults};
use rufous_engine::{Engine, Request};

use crate::{Conversation, Error, Generation, Message, Options, Plan, Role, Settings, Status};

/// What the model is to continue.
#[derive(Clone, Copy, Debug)]
pub enum Prompt<'a> {
    /// A conversation, to be answered by the assistant. Nothing in a message can become a control token.
    Chat(&'a [Message]),
    /// The same, with tools, a reasoning effort or an output format.
    Conversation(&'a Conversation),
    /// Text with no template. Control tokens in it are parsed, and a BOS token is added if the model expects one.
    Raw(&'a str),
    /// Exactly these tokens.
    Tokens(&'a [u32]),
}

/// An open model. Dropping it stops its threads and records which experts to load first next time.
pub struct Model {
    engine: Engine,
    pub(crate) tokenizer: Arc<Tokenizer>,
    /// A model's broken template is reported on use, since raw prompts do not need it.
    template: Option<Result<ChatTemplate, rufous_chat::Error>>,
    sampling: SamplingDefaults,
}

impl Model {
    /// Opens a GGUF file or a folder of safetensors. [`hub::resolve`](crate::hub::resolve) finds one by name.
    pub fn open(path: impl AsRef<Path>, options: Options) -> Result<Self, Error> {
        let mut checkpoint = Checkpoint::open(path.as_ref())?;
        // The engine budgets the memory that is left, so the text side is built, and its sources freed, first.
        let text = std::mem::take(&mut checkpoint.text);
        let tokenizer = Arc::new(Tokenizer::new(&text)?);
        let template = match &options.chat_template {
            Some(source) => Some(Ok(ChatTemplate::new(source)?)),
            None => text.chat_template.as_deref().map(ChatTemplate::new),
        };
        drop(text);
        let engine = Engine::open(&checkpoint, options.into())?;
        Ok(Self { engine, tokenizer, template, sampling: checkpoint.sampling })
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

    /// Where the time has gone since the model was opened.
    pub fn profile(&self) -> Result<crate::measure::Profile, Error> {
        Ok(self.engine.profile()?)
    }

    pub fn has_chat_template(&self) -> bool {
        self.template.is_some()
    }

    /// The tokens that [`Self::generate`] would give the model for this prompt.
    ///
    /// A long text that is far beyond the context is refused here, since tokenising it could break the budget.
    pub fn tokenize(&self, prompt: Prompt) -> Result<Vec<u32>, Error> {
        Ok(match prompt {
            Prompt::Chat(messages) => {
                // A template may drop most of an earlier answer, such as its reasoning.
                for message in messages.iter().filter(|message| message.role != Role::Assistant) {
                    self.check_length(&message.content)?;
                }
                let template = self.template.as_ref().ok_or(Error::NoChatTemplate)?;
                template.as_ref().map_err(Clone::clone)?.encode(messages, &self.tokenizer)?
            }
            Prompt::Conversation(conversation) => self.tokenize(Prompt::Chat(&conversation.messages))?,
            Prompt::Raw(text) => {
                self.check_length(text)?;
                self.tokenizer.with_opening(self.tokenizer.encode_raw(text)?)
            }
            Prompt::Tokens(tokens) => tokens.to_vec(),
        })
    }

    /// The text that the chat template makes of a conversation.
    pub fn render(&self, conversation: &Conversation) -> Result<String, Error> {
        Ok(self.detokenize(&self.tokenize(Prompt::Conversation(conversation))?).concat())
    }

    fn check_length(&self, text: &str) -> Result<(), Error> {
        let context = self.plan().context;
        self.tokenizer
            .count_if_over(text, context)?
            .map_or(Ok(()), |prompt| Err(Error::PromptTooLong { prompt, context }))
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
        let tokens = self.tokenize(prompt)?;
        let prompt_tokens = tokens.len();
        let events = self.engine.submit(Request {
            prompt: tokens,
            max_tokens: settings.max_tokens,
            sampling: settings.sampling(&self.sampling),
            stop_tokens: if settings.ignore_eos { Vec::new() } else { self.tokenizer.stop_tokens().to_vec() },
            logprobs: settings.logprobs,
            score_from: settings.score_from,
            ..Request::default()
        })?;
        let begins_new_text = matches!(prompt, Prompt::Chat(_) | Prompt::Conversation(_));
        let detokenizer = Detokenizer::new(begins_new_text && self.tokenizer.adds_leading_space());
        Ok(Generation::new(events, self.tokenizer.clone(), detokenizer, settings.stop.clone(), prompt_tokens))
    }
}

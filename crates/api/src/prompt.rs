//! Prompts, and their way to tokens.

use std::borrow::Cow;

use rufous_chat::Turn;

use crate::{Conversation, Error, Message, Model, Role};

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

/// A prompt that is ready, or that still needs the chat template.
#[allow(clippy::large_enum_variant)]
pub(crate) enum Source<'a> {
    Tokens(Vec<u32>),
    Conversation(Cow<'a, Conversation>),
}

impl Model {
    /// The tokens that [`Self::generate`] would give the model for this prompt.
    ///
    /// A long text that is far beyond the context is refused here, since tokenising it could break the budget.
    pub fn tokenize(&self, prompt: Prompt) -> Result<Vec<u32>, Error> {
        match self.source_of(prompt)? {
            Source::Tokens(tokens) => Ok(tokens),
            Source::Conversation(conversation) => self.tokenize_turn(&self.chat()?.turn(&conversation)?),
        }
    }

    /// The text that the chat template makes of a conversation.
    pub fn render(&self, conversation: &Conversation) -> Result<String, Error> {
        Ok(self.chat()?.turn(conversation)?.text())
    }

    pub(crate) fn source_of<'a>(&self, prompt: Prompt<'a>) -> Result<Source<'a>, Error> {
        Ok(match prompt {
            Prompt::Chat(messages) => {
                self.check_messages(messages)?;
                Source::Conversation(Cow::Owned(messages.to_vec().into()))
            }
            Prompt::Conversation(conversation) => {
                self.check_messages(&conversation.messages)?;
                Source::Conversation(Cow::Borrowed(conversation))
            }
            Prompt::Raw(text) => {
                self.refuse_if_counted(self.tokenizer.count_if_over(&[text], self.plan().context)?)?;
                Source::Tokens(self.tokenizer.with_opening(self.tokenizer.encode_raw(text)?))
            }
            Prompt::Tokens(tokens) => Source::Tokens(tokens.to_vec()),
        })
    }

    pub(crate) fn tokenize_turn(&self, turn: &Turn) -> Result<Vec<u32>, Error> {
        self.refuse_if_counted(turn.count_if_over(self.plan().context)?)?;
        Ok(turn.tokens()?)
    }

    /// Refuses a hopelessly long conversation before rendering has made copies of it.
    fn check_messages(&self, messages: &[Message]) -> Result<(), Error> {
        /// Nearer the context, the whole prompt is worth counting.
        const HOPELESS: usize = 4;
        let limit = HOPELESS * self.plan().context;
        // A template may drop most of an earlier answer, such as its reasoning.
        let kept_whole = messages.iter().filter(|message| message.role != Role::Assistant);
        let texts: Vec<_> = kept_whole.map(|message| &*message.content).collect();
        self.refuse_if_counted(self.tokenizer.count_if_over(&texts, limit)?)?;
        // Each value in a call's arguments will be parsed, and is at least a token.
        let calls = messages.iter().flat_map(|message| &message.tool_calls);
        let values = calls.flat_map(|call| call.arguments.split([',', '['])).filter(|value| !value.is_empty()).count();
        self.refuse_if_counted((values > limit).then_some(values))
    }

    fn refuse_if_counted(&self, too_many: Option<usize>) -> Result<(), Error> {
        too_many.map_or(Ok(()), |prompt| Err(Error::PromptTooLong { prompt, context: self.plan().context }))
    }
}

mod answers;
mod families;
mod grammars;
mod prompts;
mod support;
mod tokenizer;

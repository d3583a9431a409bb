use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use rufous_chat::{Tokenizer, text_for_gguf};
use rufous_checkpoint::{Checkpoint, GgufVocabulary, Text, TokenizerSource};
use serde_json::{Value, json};

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn vocabulary(text: &Text) -> &GgufVocabulary {
    let TokenizerSource::Gguf(vocabulary) = &text.tokenizer else { panic!("{:?}", text.tokenizer) };
    vocabulary
}

fn export(tokenizer: &Value, rows: usize) -> Result<Text, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, tokenizer.to_string()).unwrap();
    let text = Text { tokenizer: TokenizerSource::Json(file.path().into()), ..Text::default() };
    text_for_gguf(&text, rows).map_err(|error| error.to_string())
}

#[test]
fn a_byte_level_tokenizer_becomes_what_llama_cpps_converter_makes() {
    let [source, theirs] = ["fixtures/llama", "fixtures/llama.gguf"].map(|path| Checkpoint::open(&repository(path)));
    let theirs = theirs.unwrap().text;
    let ours = text_for_gguf(&source.unwrap().text, vocabulary(&theirs).tokens.len()).unwrap();
    let essentials = |text| {
        let GgufVocabulary { model, pre, tokens, token_types, merges, .. } = vocabulary(text);
        (model, pre, tokens, token_types, merges, &text.bos, &text.eos, &text.chat_template)
    };
    assert_eq!(essentials(&ours), essentials(&theirs));
}

#[test]
fn what_gguf_cannot_say_is_refused() {
    let mut tokenizer: Value =
        fs::read_to_string(repository("fixtures/llama/tokenizer.json")).unwrap().parse().unwrap();
    assert!(export(&tokenizer, 100).unwrap_err().contains("beyond the model's 100 embeddings"));
    tokenizer["pre_tokenizer"]["pretokenizers"][0]["individual_digits"] = false.into();
    assert!(export(&tokenizer, 1000).unwrap_err().contains("no name for the pre-tokenizer"));
}

/// Llama's vocabulary is not ours to include, so it is checked only where it is present.
#[test]
fn sentence_piece_scores_are_recovered_from_merges() {
    let path = repository("../shared/data/vocabs/ggml-vocab-llama-spm.gguf");
    let Ok(original) = Text::from_gguf(&path) else { return };
    let GgufVocabulary { tokens, scores, token_types, .. } = vocabulary(&original);
    // As transformers saves it: every way of making a token is a merge, in order of the token's score.
    let ids: HashMap<&str, usize> = tokens.iter().map(String::as_str).zip(0..).collect();
    let mut ranked: Vec<_> = tokens.iter().zip(scores).collect();
    ranked.sort_by(|a, b| b.1.total_cmp(a.1));
    let cuts = ranked.iter().flat_map(|(token, _)| token.char_indices().map(|(at, _)| token.split_at(at)));
    let merges: Vec<_> = cuts.filter(|(left, right)| ids.contains_key(left) && ids.contains_key(right)).collect();
    let added = [0, 1, 2].map(|id| json!({ "id": id, "content": tokens[id], "special": true }));
    let tokenizer = json!({
        "added_tokens": added,
        "pre_tokenizer": { "type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false },
        "model": { "type": "BPE", "vocab": ids, "merges": merges, "byte_fallback": true, "unk_token": "<unk>" },
    });

    let exported = export(&tokenizer, tokens.len()).unwrap();
    assert_eq!((&*vocabulary(&exported).model, &vocabulary(&exported).token_types), ("llama", token_types));
    let text = fs::read_to_string(path.with_extension("gguf.inp")).unwrap();
    let [ours, theirs] = [&exported, &original].map(|it| Tokenizer::new(it).unwrap().encode_plain(&text).unwrap());
    assert_eq!(ours, theirs);
}

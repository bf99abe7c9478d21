"""The real architectures, tiny and randomly initialised."""

import torch
import transformers as hf

_ENCODER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.1}


def save_all(folder):
    torch.manual_seed(0)
    timm_vit = {"embed_dim": 32, "depth": 2, "num_heads": 2, "img_size": 64}
    resnet = hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1], layer_type="basic")
    ast = hf.ASTConfig(**_ENCODER, intermediate_size=64, num_mel_bins=36, max_length=100)
    convolutions = {"conv_dim": [16] * 3, "conv_kernel": [40, 10, 1], "conv_stride": [40, 8, 1]}
    wav2vec2 = hf.Wav2Vec2Config(**_ENCODER, **convolutions, intermediate_size=64, num_conv_pos_embeddings=16)
    layers = {"encoder_layers": 2, "decoder_layers": 1, "encoder_attention_heads": 2, "decoder_attention_heads": 2}
    tokens = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 0)
    sizes = {"d_model": 32, "encoder_ffn_dim": 64, "decoder_ffn_dim": 8, "vocab_size": 8, "init_std": 0.1}
    stages = {"depths": [1, 1], "num_attention_heads": [2, 2], "patch_embeds_hidden_size": 16, "hidden_size": 32}
    clap = hf.ClapConfig(
        text_config={**_ENCODER, "vocab_size": 8, "intermediate_size": 8},
        audio_config={**stages, "spec_size": 64, "num_mel_bins": 16, "window_size": 4},
    )
    models = {
        "resnet": hf.ResNetForImageClassification(resnet),
        "vit": hf.ViTForImageClassification(hf.ViTConfig(**_ENCODER, intermediate_size=64, image_size=64)),
        "dinov2": hf.Dinov2Model(hf.Dinov2Config(**_ENCODER, image_size=56, patch_size=14)),
        "timm-vit": hf.TimmWrapperForImageClassification(
            hf.TimmWrapperConfig(architecture="vit_tiny_patch16_224", model_args=timm_vit, num_labels=5)
        ),
        "timm-resnet": hf.TimmWrapperForImageClassification(
            hf.TimmWrapperConfig(architecture="test_resnet", num_labels=5)
        ),
        "timm-convnext": hf.TimmWrapperForImageClassification(
            hf.TimmWrapperConfig(architecture="test_convnext", num_labels=5)
        ),
        "timm-efficientnet": hf.TimmWrapperForImageClassification(
            hf.TimmWrapperConfig(architecture="test_efficientnet", num_labels=5)
        ),
        "ast": hf.ASTForAudioClassification(ast),
        "wav2vec2": hf.Wav2Vec2ForCTC(wav2vec2),
        "whisper": hf.WhisperForConditionalGeneration(hf.WhisperConfig(**layers, **tokens, **sizes)),
        "clap": hf.ClapModel(clap),
    }
    for name, model in models.items():
        model.save_pretrained(folder / name)
    hf.WhisperFeatureExtractor().save_pretrained(folder / "whisper")
    hf.ClapFeatureExtractor(feature_size=16, max_length_s=2, truncation="rand_trunc").save_pretrained(folder / "clap")
    hf.ASTFeatureExtractor(num_mel_bins=36, max_length=100).save_pretrained(folder / "ast")
    hf.Wav2Vec2FeatureExtractor().save_pretrained(folder / "wav2vec2")
    ensemble = f"{folder / 'resnet'}+{folder / 'timm-efficientnet'}"
    probe = f"{folder / 'whisper'}+{folder / 'timm-convnext'}"
    return {name: folder / name for name in models} | {"ensemble": ensemble, "probe": probe}

"""The networks F and C, timm backbones, MC-dropout sampling and per-domain statistics."""

"""What a network is trained to predict. An objective owns the loss, the outputs, their decoding and the scores."""

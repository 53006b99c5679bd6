"""What is learned: backbones, the learner, its objectives, and the parts fitted around it."""

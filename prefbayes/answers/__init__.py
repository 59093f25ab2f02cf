"""How answers arise from what a model predicts. Each law is one `AnswerLaw`, in one file."""

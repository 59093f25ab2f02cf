functions {
  #include shared.stanfunctions
}
data {
  int N, S, centred;
  array[N] int subject;
  vector[N] small, ts, large, tl, immediate;
  array[N] int later;
  vector[6] prior_mu, prior_sigma;
}
transformed data {
  vector[N] ratio = small ./ large;
}
parameters {
  vector[3] mu;
  vector<lower=0>[3] tau;
  matrix[S, 3] effects;
}
model {
  matrix[S, 3] theta = subject_parameters(effects, mu, tau, centred);
  vector[N] log_beta = log(theta[:, 1])[subject];
  vector[N] rate = theta[subject, 2];
  vector[N] sigma = theta[subject, 3];
  append_row(mu, tau) ~ normal(prior_mu, prior_sigma);
  effects ~ population(mu, tau, centred);
  later ~ bernoulli_logit((exp(log_beta .* immediate - rate .* tl) - ratio .* exp(-rate .* ts)) ./ sigma);
}
generated quantities {
  vector[6] reported = append_row(mu, tau);
}

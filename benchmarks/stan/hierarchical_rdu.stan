functions {
  #include shared.stanfunctions
}
data {
  int N, S, centred;
  array[N] int subject;
  vector[N] high, p, low, ce;
  vector[8] prior_mu, prior_sigma;
}
transformed data {
  vector[N] log_odds = logit(p);
  vector[N] range = high - low;
}
parameters {
  vector[4] mu;
  vector<lower=0>[4] tau;
  matrix[S, 4] effects;
}
model {
  matrix[S, 4] theta = subject_parameters(effects, mu, tau, centred);
  vector[N] rho = theta[subject, 1];
  vector[N] gamma = theta[subject, 2];
  vector[N] delta = theta[subject, 3];
  vector[N] sigma = theta[subject, 4];
  append_row(mu, tau) ~ normal(prior_mu, prior_sigma);
  effects ~ population(mu, tau, centred);
  ce ~ normal(certainty_equivalent(high, goldstein_einhorn(log_odds, gamma, delta), low, rho), sigma .* range);
}
generated quantities {
  vector[8] reported = append_row(mu, tau);
}

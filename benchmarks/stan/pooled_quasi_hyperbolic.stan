data {
  int N;
  vector[N] small, ts, large, tl, immediate;
  array[N] int later;
  vector[3] prior_mu, prior_sigma;
}
transformed data {
  vector[N] ratio = small ./ large;
}
parameters {
  real<lower=0> beta, rate, sigma;
}
model {
  [beta, rate, sigma] ~ normal(prior_mu, prior_sigma);
  later ~ bernoulli_logit((exp(log(beta) * immediate - rate * tl) - ratio .* exp(-rate * ts)) / sigma);
}
generated quantities {
  vector[3] reported = [beta, rate, sigma]';
}

functions {
  #include shared.stanfunctions
}
data {
  int N, S;
  int K;  // coefficients of the regression on gamma, or 0 for none
  array[N] int subject;
  vector[N] high, p, low, ce;
  matrix[S, K] traits;
  vector[K > 0 ? K + 5 : 4] prior_mu, prior_sigma;
}
transformed data {
  vector[N] log_odds = logit(p);
  vector[N] range = high - low;
}
parameters {
  vector<lower=0>[S] rho, gamma, delta, sigma;
  vector[K] b;
  vector<lower=0>[K > 0] tau;
}
model {
  vector[N] weight = goldstein_einhorn(log_odds, gamma[subject], delta[subject]);
  rho ~ normal(prior_mu[1], prior_sigma[1]);
  delta ~ normal(prior_mu[3], prior_sigma[3]);
  sigma ~ normal(prior_mu[4], prior_sigma[4]);
  if (K > 0) {
    append_row(b, tau) ~ normal(prior_mu[5:], prior_sigma[5:]);
    vector[S] line = traits * b;  // The t is reflected at zero.
    for (s in 1:S)
      target += log_sum_exp(student_t_lpdf(gamma[s] | 3, line[s], tau[1]),
                            student_t_lpdf(-gamma[s] | 3, line[s], tau[1]));
  } else {
    gamma ~ normal(prior_mu[2], prior_sigma[2]);
  }
  ce ~ normal(certainty_equivalent(high, weight, low, rho[subject]), sigma[subject] .* range);
}
generated quantities {
  vector[K > 0 ? K + 1 : 4 * S] reported
    = K > 0 ? append_row(b, tau) : append_row(append_row(rho, gamma), append_row(delta, sigma));
}

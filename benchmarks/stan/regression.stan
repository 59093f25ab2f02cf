data {
  int N, K;
  int<lower=1, upper=3> family;  // logit, probit, or tobit censored at zero
  matrix[N, K] X;
  vector[N] y;
  vector[2] prior_mu, prior_sigma;  // the centred intercept, then all slopes
  vector[2] variance_prior;
}
transformed data {
  row_vector[K] means = rep_row_vector(1.0 / N, N) * X;
  matrix[N, K] Q = qr_thin_Q(X - rep_matrix(means, N)) * sqrt(N - 1);
  matrix[K, K] R_inverse = inverse(qr_thin_R(X - rep_matrix(means, N)) / sqrt(N - 1));
  array[N] int ascending = sort_indices_asc(y);
  array[N] int positive;
  for (n in 1:N) positive[n] = y[n] > 0;
  int zeros = N - sum(positive);
  matrix[zeros, K] Q_zero = Q[ascending[:zeros]];
  matrix[N - zeros, K] Q_positive = Q[ascending[(zeros + 1):]];
  vector[N - zeros] y_positive = y[ascending[(zeros + 1):]];
  real unit = family == 3 ? sd(y) : 1;  // so that chains start on the response's scale
}
parameters {
  real<multiplier=unit> level;
  vector<multiplier=unit>[K] rotated;
  vector<lower=0>[family == 3] variance;  // in squared units
}
model {
  level ~ normal(prior_mu[1], prior_sigma[1]);
  R_inverse * rotated ~ normal(prior_mu[2], prior_sigma[2]);
  if (family == 1) {
    positive ~ bernoulli_logit_glm(Q, level, rotated);
  } else if (family == 2) {
    target += std_normal_lcdf(level + Q_positive * rotated) + std_normal_lcdf(-level - Q_zero * rotated);
  } else {
    real sigma = unit * sqrt(variance[1]);
    variance ~ inv_gamma(variance_prior[1], variance_prior[2] / square(unit));
    y_positive ~ normal_id_glm(Q_positive, level, rotated, sigma);
    target += normal_lcdf(0 | level + Q_zero * rotated, sigma);
  }
}
generated quantities {
  vector[K] slopes = R_inverse * rotated;
  vector[1 + K + (family == 3)] reported
    = append_row(append_row(level - means * slopes, slopes), unit * sqrt(variance));
}

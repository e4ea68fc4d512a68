# From the repository's root: docker build -f deploy/Dockerfile -t signoff .
FROM python:3.11-slim AS build
ARG EXTRAS=anthropic,mcp,oidc,openai,postgres,registry,smtp
WORKDIR /source
COPY . .
RUN python -m venv /opt/signoff \
    && /opt/signoff/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]"

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/signoff --shell /usr/sbin/nologin signoff \
    && install -d -o signoff -g signoff -m 700 /var/lib/signoff
COPY --from=build /opt/signoff /opt/signoff
ENV PATH=/opt/signoff/bin:$PATH PYTHONUNBUFFERED=1 SIGNOFF_LOG_FORMAT=json
USER 10001:10001
# Mount signoff.yaml and policy.yaml here, with data_dir: /var/lib/signoff.
WORKDIR /etc/signoff
EXPOSE 8080 9464
ENTRYPOINT ["signoff"]
CMD ["--help"]

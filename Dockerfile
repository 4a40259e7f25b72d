# The full image has a compiler, for platforms on which a dependency has no wheel.
FROM python:3.11-bookworm AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/fluxcrawl \
 && /opt/fluxcrawl/bin/pip install --no-cache-dir --constraint requirements-dev.txt .

FROM python:3.11-slim-bookworm
COPY --from=build /opt/fluxcrawl /opt/fluxcrawl
ENV PATH=/opt/fluxcrawl/bin:$PATH
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --no-create-home fluxcrawl && install -d -o fluxcrawl /data
USER 10001
WORKDIR /data
ENTRYPOINT ["fluxcrawl"]
CMD ["--help"]

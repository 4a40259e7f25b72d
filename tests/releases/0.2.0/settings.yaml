{
 "config": {
  "topology.workers": 1,
  "fetcher.server.delay": 0,
  "content.duplicates": "near",
  "content.markdown": true,
  "traps.max.files.per.directory": 3,
  "extractors": {
   "birds": {
    "each": ".bird",
    "fields": {
     "name": "h1",
     "fact": "p"
    }
   }
  }
 }
}

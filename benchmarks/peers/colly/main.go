// Colly as someone who has profiled it would run it. Usage: colly SEEDS OUT
package main

import (
	"bufio"
	"encoding/json"
	"log"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"

	"github.com/PuerkitoBio/goquery"
	"github.com/gocolly/colly/v2"
)

const connectionsPerHost = 8

type record struct {
	URL   string `json:"url"`
	Title string `json:"title"`
	Text  string `json:"text"`
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// links gives the distinct targets of a page's links, without their fragments.
func links(page *colly.HTMLElement) []string {
	var targets []string
	hrefs := map[string]bool{}
	page.DOM.Find("a[href], area[href]").Each(func(_ int, link *goquery.Selection) {
		href, _, _ := strings.Cut(link.AttrOr("href", ""), "#")
		if !hrefs[href] {
			hrefs[href] = true
			targets = append(targets, page.Request.AbsoluteURL(href))
		}
	})
	return targets
}

func main() {
	seedFile, err := os.ReadFile(os.Args[1])
	check(err)
	seeds := strings.Fields(string(seedFile))
	file, err := os.Create(os.Args[2])
	check(err)
	out := bufio.NewWriter(file)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	var writing sync.Mutex

	// Most links are repeats. Dropping them before Colly builds a request is the main tuning.
	var seen sync.Map
	collector := colly.NewCollector(colly.Async(), colly.AllowURLRevisit(), colly.MaxBodySize(0))
	collector.DisableCookies()
	collector.WithTransport(&http.Transport{MaxIdleConnsPerHost: connectionsPerHost})
	hosts := map[string]bool{}
	for _, seed := range seeds {
		address, err := url.Parse(seed)
		check(err)
		seen.Store(seed, true)
		if !hosts[address.Host] {
			hosts[address.Host] = true
			rule := colly.LimitRule{DomainGlob: address.Host, Parallelism: connectionsPerHost}
			check(collector.Limit(&rule))
		}
	}

	collector.OnHTML("html", func(page *colly.HTMLElement) {
		scope := "http://" + page.Request.URL.Host + "/"
		for _, link := range links(page) {
			if strings.HasPrefix(link, scope) {
				if _, repeat := seen.LoadOrStore(link, true); !repeat {
					check(collector.Visit(link))
				}
			}
		}
		page.DOM.Find("script, style").Remove()
		row := record{
			URL:   page.Request.URL.String(),
			Title: page.DOM.Find("title").First().Text(),
			Text:  strings.Join(strings.Fields(page.DOM.Find("body").Text()), " "),
		}
		writing.Lock()
		defer writing.Unlock()
		check(encoder.Encode(row))
	})

	for _, seed := range seeds {
		check(collector.Visit(seed))
	}
	collector.Wait()
	check(out.Flush())
	check(file.Close())
}
